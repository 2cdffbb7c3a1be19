"""What an allocation's call stack tells: whose line made it, and in which part of a step."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from .._report.model import Place

Phase = Literal["setup", "forward", "backward", "optimizer", "other"]

_PYTHON_FILE = r"\.(py|pyw|ipynb)$|^<(?!unknown|invalid)"
_LIBRARY_FILE = (
    r"/(site|dist)-packages/|/lib/python\d[^/]*/|/Lib/|^<frozen |/torchinductor_|^<eval_with_key"
)
_TORCH_FILE = r"(^|/)torch/"
_OPTIMIZER_FILE = r"(^|/)torch/optim/"
_BACKWARD_FILE = r"(^|/)torch/(autograd/|utils/checkpoint)"
_FORWARD_CALLS = {"forward", "_call_impl", "_wrapped_call_impl"}
_BACKWARD_CALLS = {"backward", "_engine_run_backward"}
_SETUP_CALLS = {"__init__", "_apply", "deepcopy", "load_state_dict", "from_pretrained"}
_THREAD_ROOTS = {"<module>", "_run_module_as_main", "_bootstrap"}


class Frame(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(eq=False)
class Stack:
    """One object stands for all equal stacks, so stacks compare by identity."""

    place: Place | None
    phase: Phase
    call: int
    """Equal for all stacks under one outermost forward, backward, optimizer or set-up call."""
    rooted: bool
    """It begins where a Python thread begins, which a hook run by autograd's thread does not."""


class Stacks:
    """Makes the one Stack for each sequence of frames."""

    def __init__(self) -> None:
        self._stacks: dict[tuple[tuple[Frame, ...], bool], Stack] = {}
        self._calls: dict[tuple[Frame, ...], int] = {}

    def get(self, innermost_first: Sequence[Frame]) -> Stack:
        python = tuple(frame for frame in reversed(innermost_first) if _is_python(frame))
        in_engine = any("autograd::Engine" in frame.function for frame in innermost_first)
        key = (python, in_engine)
        if key not in self._stacks:
            phase, call = ("backward", ()) if in_engine else _outermost_call(python)
            self._stacks[key] = Stack(
                _place(python),
                phase,
                self._calls.setdefault(call, len(self._calls)),
                rooted=bool(python) and python[0].function in _THREAD_ROOTS,
            )
        return self._stacks[key]


def _is_python(frame: Frame) -> bool:
    return frame.line > 0 and _matches(_PYTHON_FILE, frame.file)


@lru_cache(maxsize=1 << 14)
def _matches(pattern: str, file: str) -> bool:
    return bool(re.search(pattern, file.replace("\\", "/")))


def _place(frames: tuple[Frame, ...]) -> Place | None:
    """The innermost line of the user's code, or else of the library nearest to it."""
    outside_torch = [frame for frame in frames if not _matches(_TORCH_FILE, frame.file)]
    not_installed = [frame for frame in frames if not _matches(_LIBRARY_FILE, frame.file)]
    own = [frame for frame in not_installed if not _matches(_TORCH_FILE, frame.file)]
    # The user's own folder may be named torch too.
    best = own or outside_torch or not_installed or frames
    return Place(*best[-1]) if best else None


def _outermost_call(frames: tuple[Frame, ...]) -> tuple[Phase, tuple[Frame, ...]]:
    # Autograd runs backward on a thread of its own, where there are no Python frames.
    if not frames or _matches(_BACKWARD_FILE, frames[0].file):
        return "backward", ()
    # Lightning runs the whole step as an optimizer's closure, and some people train in __init__,
    # so a forward or backward call further in outranks both.
    phase: Phase = "other"
    end = len(frames)
    for depth, frame in enumerate(frames):
        if frame.function in _BACKWARD_CALLS:
            return "backward", ()
        if frame.function in _FORWARD_CALLS:
            return "forward", frames[:depth]
        if "closure" in frame.function:
            phase, end = "other", len(frames)
        elif phase == "other" and frame.function in _SETUP_CALLS:
            phase, end = "setup", depth
        elif phase == "other" and _matches(_OPTIMIZER_FILE, frame.file):
            phase, end = "optimizer", depth
    return phase, frames[:end]
