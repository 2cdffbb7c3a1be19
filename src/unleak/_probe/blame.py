"""Tier 4: traces the user's lines for a step or two, to see at which one a suspect gains memory."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from .._record.events import Frame
from . import frames, internals
from .containment import contained
from .frames import is_user_file, outward, user_stack
from .watches import Watch


class LineTracer:
    """Uses `sys.settrace`, or `sys.setprofile` where a debugger or a coverage tool has that.

    A thread has one of each, so nested watches share them.
    """

    def __init__(self, fail: Callable[[Exception], None]) -> None:
        self.watches: list[Watch] = []
        self.is_paused = False
        self._fail = fail
        self._running: dict[int, list[Frame]] = {}
        """For each thread, the stack of the line that it began last."""

    def attach(self, frame: FrameType) -> bool:
        """Start on this thread, if not yet started. False if another tool has both hooks."""
        if sys.gettrace() is _on_call or sys.getprofile() is _on_profile:
            if threading.get_ident() in self._running:
                return True
        elif sys.gettrace() is None:
            for each in outward(frame):
                if is_user_file(each.f_code.co_filename):
                    each.f_trace = _on_line
            sys.settrace(_on_call)
        elif sys.getprofile() is None:
            sys.setprofile(_on_profile)
        else:
            return False
        if self not in _tracers:
            _tracers.append(self)
        self._running[threading.get_ident()] = []
        self.look(frame, frame)
        return True

    def detach(self, frame: FrameType | None) -> None:
        if self._running.pop(threading.get_ident(), None) is None:
            return
        if not self._running:
            _tracers.remove(self)
        if any(threading.get_ident() in each._running for each in _tracers):
            return
        if sys.getprofile() is _on_profile:
            sys.setprofile(None)
        if sys.gettrace() is _on_call:
            sys.settrace(None)
            for each in outward(frame):
                if each.f_trace is _on_line:
                    each.f_trace = None

    def look(self, frame: FrameType, next_frame: FrameType | None) -> None:
        """Charge any gain to the line that was running, and note that `next_frame` runs now."""
        thread = threading.get_ident()
        stack = self._running.get(thread)
        with internals.no_overrides():
            for watch in self.watches:
                gain = watch.gain(frame)
                if stack and gain > watch.best[0]:
                    watch.best = (gain, stack)
        if stack is not None:
            self._running[thread] = user_stack(next_frame)


_tracers: list[LineTracer] = []


def _on_call(frame: FrameType, event: str, argument: object) -> Any:
    try:
        frames.drop_snapshot(frame)
        if is_user_file(frame.f_code.co_filename) and _look(frame.f_back or frame, frame):
            return _on_line
    except BaseException as error:
        if not contained(error):
            raise
    return None


def _on_line(frame: FrameType, event: str, argument: object) -> Any:
    try:
        frames.drop_snapshot(frame)
        _look(frame, frame.f_back if event == "return" else frame)
    except BaseException as error:
        if not contained(error):
            raise
    return None


def _on_profile(frame: FrameType, event: str, argument: object) -> None:
    """Only a gain within a built-in call, such as `append`, can be pinned to its line."""
    try:
        frames.drop_snapshot(frame)
        if is_user_file(frame.f_code.co_filename):
            _look(frame, frame if event == "c_call" else None)
    except BaseException as error:
        if not contained(error):
            raise


def _look(frame: FrameType, next_frame: FrameType | None) -> bool:
    """False if no suspect is being watched."""
    watching = [tracer for tracer in _tracers if tracer.watches]
    for tracer in watching:
        try:
            if not tracer.is_paused and not internals.in_transform():
                tracer.look(frame, next_frame)
        except Exception as error:
            tracer._fail(error)
    return bool(watching)


for _callback in (_on_call, _on_line, _on_profile):
    internals.hide_from_compiler(_callback)
