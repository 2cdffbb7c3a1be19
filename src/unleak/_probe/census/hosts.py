"""Test runners, notebooks and debuggers, which run the user's code and can reach all of it.

A census leaves out their workings, and lists what they are known to keep under its usual name.
"""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..frames import local_value, outward
from .references import Reference, state_of

_PACKAGES = {"_pytest", "pluggy", "xdist", "IPython", "ipykernel", "bdb", "pdb", "cmd"}
# Modules whose objects lead to the whole of their host.
HUBS = (
    *(f"_pytest.{name}." for name in ("main", "config", "python", "fixtures", "unittest")),
    *(f"IPython.{name}." for name in ("core.interactiveshell", "core.history", "terminal")),
    *("ipykernel.", "pdb."),
)
_HISTORY = re.compile(r"Out|In|_oh|_ih|_dh|_{1,3}|_i{1,3}|_i?\d+")


def is_host_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _PACKAGES


def is_host_object(thing: object) -> bool:
    return str(vars(type(thing)).get("__module__")).partition(".")[0] in _PACKAGES


def without_history(variables: list[Reference]) -> list[Reference]:
    """The variables of `__main__`, less those in which IPython keeps inputs and outputs."""
    if not _ipython_outputs():
        return variables
    return [(step, value) for step, value in variables if not _is_history(step[1], value)]


def histories() -> Iterator[tuple[str, list[Reference]]]:
    """By module, the variables that keep earlier results and the last error."""
    if outputs := _ipython_outputs():
        yield "__main__", outputs[:1]  # `Out` alone first, since it has all that `_` has.
        yield "__main__", outputs[1:]
    if "_" in vars(builtins):
        yield "builtins", [(("attribute", "_"), vars(builtins)["_"])]
    if traceback := vars(sys).get("last_traceback"):
        yield "sys", [(("attribute", "last_traceback"), traceback)]


def debugged_frames(frame: FrameType | None) -> list[FrameType]:
    """The frames that pdb shows. After an error they have finished, and are on no stack."""
    debugger_type = getattr(sys.modules.get("bdb"), "Bdb", ())
    owners = (local_value(each, "self") for each in outward(frame))
    debugger = next((each for each in owners if issubclass(type(each), debugger_type)), None)
    running = set(outward(frame))
    return [each for each, _ in state_of(debugger).get("stack", ()) if each not in running]


def _ipython_outputs() -> list[Reference]:
    main = state_of(sys.modules.get("__main__"))
    if "_oh" not in main or "get_ipython" not in main:
        return []
    shown = [(name, main.get(name)) for name in ("_", "__", "___")]
    kept = [("Out", main["_oh"]), *(pair for pair in shown if _is_history(*pair))]
    return [(("attribute", name), value) for name, value in kept]


def _is_history(name: str, value: Any) -> bool:
    """A variable of the same name that the user has assigned, as in `_, loss = ...`, is theirs."""
    if not _HISTORY.fullmatch(name):
        return False
    get_ipython = state_of(sys.modules.get("__main__")).get("get_ipython")
    hidden = state_of(getattr(get_ipython, "__self__", None)).get("user_ns_hidden", {})
    return name not in ("_", "__", "___") or hidden.get(name) is value
