"""Finds the steps of a script that calls no module, loader, optimizer or backward.

Such a loop gives the taps nothing to notice. So, only in a script that mentions none of those, a
profile hook looks for torch calls inside loops. The first in each loop marks that loop's steps.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from . import internals, loops, taps
from .frames import is_user_file, outward, reraise_without_probe

_TRAINING = {"backward", "grad", "DataLoader", "optim", "fit", "from_pretrained", "settrace"}
_MODULES = {"Module", "Sequential", "Linear", "Embedding", "eval", "parameters", "setprofile"}
# The hook costs about half a microsecond a call, and gives up where that would be felt.
_FREE_EVENTS = 200_000
_EVENTS_A_SECOND = 100_000


class Scout:
    def __init__(self, script: str) -> None:
        self._script = script
        self._marks_steps: dict[tuple[int, int], bool] = {}
        self._positions: dict[loops.Loop, object] = {}
        self._events = 0
        self._started = time.monotonic()

    def on_tap(self, kind: str, frame: FrameType, subject: object) -> None:
        if kind not in ("loop", "inference"):
            self.stop()

    def stop(self) -> None:
        if sys.getprofile() == self.on_profile:
            sys.setprofile(None)
        taps.stop_listening(self.on_tap)

    def on_profile(self, frame: FrameType, event: str, function: Any) -> None:
        self._events += 1
        if self._events % _FREE_EVENTS == 0:
            if self._events > _EVENTS_A_SECOND * (time.monotonic() - self._started):
                self.stop()
        if event == "c_call" and frame.f_code.co_filename == self._script and _is_torch(function):
            try:
                if self._marks_a_step(frame):
                    taps.announce("loop", frame, None)
            except BaseException as error:
                reraise_without_probe(error)
                raise

    def _marks_a_step(self, frame: FrameType) -> bool:
        key = (id(frame.f_code), frame.f_lasti)
        if key not in self._marks_steps:
            own = [each for each in outward(frame) if each.f_code.co_filename == self._script]
            around = loops.enclosing([(each.f_code, each.f_lasti) for each in reversed(own)])
            if not around:
                return False
            position = (key[0], loops.source_position(frame.f_code, frame.f_lasti))
            self._marks_steps[key] = self._positions.setdefault(around[0], position) == position
        return self._marks_steps[key]


internals.hide_from_compiler(Scout.on_profile)


def start_if_needed() -> None:
    """Call while the script is importing torch."""
    frames = [each for each in outward(sys._getframe()) if is_user_file(each.f_code.co_filename)]
    if len(frames) != 1 or sys.getprofile() is not None:
        return
    if not (_TRAINING | _MODULES).intersection(_names(frames[0].f_code)):
        scout = Scout(frames[0].f_code.co_filename)
        taps.listen(scout.on_tap)
        sys.setprofile(scout.on_profile)


def _names(code: CodeType) -> Iterator[str]:
    yield from (part for name in code.co_names for part in name.split("."))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_torch(function: Any) -> bool:
    owner = type(getattr(function, "__self__", None))
    return issubclass(owner, torch.Tensor) or str(function.__module__).startswith("torch")
