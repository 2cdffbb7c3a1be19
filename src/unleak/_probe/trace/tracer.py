"""Opens and closes windows of operator tracing, and writes down what each one saw."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..._record.events import Blind
from ..counters import host
from ..objects.tensors import all_tensors, may_list_all
from ..torch import internals, torch
from . import mode
from .batches import Batches
from .flow import GradientFlow
from .ledger import Ledger
from .origins import Names
from .peaks import traced_peak
from .window import Window

# A window ends early past this many operators, unless its step is still piling up memory.
_MOST_OPERATORS = 20_000
_MOST_OPERATORS_WHILE_RISING = 400_000
_RISE_PER_OPERATOR = 1024  # Tracing goes on while memory rises by this much for each.
# About a tenth of a second's worth: a window ends with the step in which it passes this.
_ENOUGH_OPERATORS = 2_000
_LONG_STEP = 6_000  # Operators. One such step says enough, and a second would double the cost.
_SECONDS_AN_OPERATOR = 50e-6  # Timing each would take a system call, and would miss the dispatch.
_SETTLING_STEPS = 3  # Until what a trace has set up is all allocated.
_LARGE_STATE = 1 << 20  # Less state than this changes no peak that matters.
_FEWEST_SLICE_WRITES = 8  # Fewer are separate assignments, and no loop.


class Tracer:
    def __init__(self, write: Callable[[object], None], fail: Callable[[Exception], None]) -> None:
        self.ledger = Ledger()
        self.names = Names()
        self.flow = GradientFlow(self.names, write)
        self._batches = Batches(write)
        self.window: Window | None = None
        self.last_window: Window | None = None
        self.seconds = 0.0
        """Spent on tracing so far."""
        self.last_seconds = 0.0
        """On the operators of the last trace, which the next will about repeat."""
        self._first_seconds: float | None = None
        self.highest = 0
        self._write, self._fail = write, fail
        self._live_at_start = 0
        self._whole_from = self._last_opened = 0

    @property
    def first_seconds(self) -> float:
        return self.seconds if self._first_seconds is None else self._first_seconds

    @property
    def is_settling(self) -> bool:
        """It is meeting new code, and takes memory for that."""
        return self.window is not None and self.ledger.step <= self._last_opened + _SETTLING_STEPS

    @property
    def own_bytes(self) -> int:
        return self.ledger.own_bytes + mode.feed.own_bytes()

    def open(self, step: int, steps: int, *, at_step_start: bool) -> None:
        """Trace the rest of this step and `steps - 1` more."""
        self._last_opened = step
        if self.window is not None:
            self.window.last_step = max(self.window.last_step, step + steps - 1)
            return
        if not mode.attach(self._observe):
            return
        started = time.thread_time()
        self.ledger.step, self.ledger.call = step, None
        self.names.forget()
        self.window = Window(self.ledger, self.names, self.flow, steps)
        self._whole_from = step if at_step_start else step + 1
        if not (may_list := may_list_all()):
            self._write(Blind("tensors that lie unused at the peak, while other threads run"))
        with internals.unobserved(), self.ledger.weighing():
            for parameter in self.ledger.take_stock(all_tensors() if may_list else []):
                if entry := self.ledger.find(parameter):
                    self.flow.mark(parameter, entry)
        self._live_at_start = sum(self.ledger.live.values())
        self.window.besides = max((host.resident() or 0) - self.ledger.live.get("cpu", 0), 0)
        self.seconds += time.thread_time() - started

    def on_step(self, step: int) -> None:
        if self.window is None:
            return
        if self.ledger.step >= self._whole_from:
            self.ledger.whole_steps = [*self.ledger.whole_steps[-7:], self.ledger.step]
        self.ledger.step = step
        self.flow.forget_exits()
        if step > self.window.last_step or self._has_seen_enough(self.window, step):
            self.close()
        elif step == self.window.first_step + 2:
            self._write_peaks(self.window)  # In case the program is killed before the window ends.

    def on_event(self, kind: str, site: int, frame: FrameType, subject: Any) -> None:
        if self.window is None:
            return
        mode.attach(self._observe)
        self.window.backward_is_open = kind == "backward"
        if kind == "forward":
            self.ledger.call = site
            self._batches.note(site, self.ledger.step, frame)
            self.flow.keep_names(self.names.learn(subject, frame))
        elif kind == "backward":
            self._before_backward(self.window, frame)
        elif kind == "optimizer":
            with internals.unobserved():
                self._assign_roles(subject)
            self.window.update_times.append(self.ledger.time)
            for device, high in list(self.ledger.high_since_backward.items()):
                self.window.update_high[device] = high

    def follow_this_thread(self) -> None:
        if self.window is not None and not internals.takes_no_step():
            mode.attach(self._observe)

    def on_backward(self) -> None:
        """Last of all, for every pass: also one that ends no step, or runs inside another."""
        self.ledger.high_since_backward.clear()
        if self.window is not None and internals.in_transform() and not internals.in_backward():
            self.window.backward_times.append(self.ledger.time)  # As in `torch.func.grad`.
        if not mode.before_backward() and self.window is not None:
            self.window.missed_backward = True

    def close(self) -> None:
        window, self.window = self.window, None
        mode.silence(self._observe)
        if window is None:
            return
        self.last_window, self._first_seconds = window, self.first_seconds
        self.last_seconds = window.operators * _SECONDS_AN_OPERATOR
        self._write_peaks(window)
        chains = [each for each in window.slice_writes.values() if window.backward_times]
        chains.sort(key=lambda each: -each.writes * each.bytes)
        long_chains = [each for each in chains[:8] if each.writes >= _FEWEST_SLICE_WRITES]
        for event in (*window.bounds.values(), *long_chains, *window.weight_copies.values()):
            self._write(event)
        if convolutions := window.convolutions():
            self._write(convolutions)
        with self.ledger.weighing():
            self.ledger.keep_survivors_only()

    def abandon(self) -> None:
        self.window = None
        mode.silence(self._observe)
        self.ledger.entries.clear()

    def _has_seen_enough(self, window: Window, step: int) -> bool:
        """A long first step gets a second only if its optimizer has just made a large state."""
        if window.operators <= _ENOUGH_OPERATORS:
            return False
        if step > window.first_step + 1 or window.operators > _LONG_STEP:
            return True
        entries = list(self.ledger.entries.values())
        state = (e.bytes for e in entries if e.role == "optimizer state" and e.step >= 0)
        return not window.first_step and sum(state) < _LARGE_STATE

    def _write_peaks(self, window: Window) -> None:
        for device, high in list(self.ledger.high.items()):
            if high.bytes and window.operators:
                self._write(traced_peak(self.ledger, window, device))
                self.highest = max(self.highest, high.bytes)

    def _observe(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        window = self.window
        if window is None:
            return
        try:
            arguments = itertools.chain(args, kwargs.values())
            window.observe(function, arguments, result, sys._getframe(1))
            if window.operators > _MOST_OPERATORS and not self._is_piling_up(window):
                self._write(Blind("the end of a step with very many operators"))
                self.flow.assume_cuts_reach_the_loss()
                window.was_cut_off = True
                self.close()
            self.seconds += _SECONDS_AN_OPERATOR
        except Exception as error:
            self._fail(error)

    def _is_piling_up(self, window: Window) -> bool:
        rise = sum(high.bytes for high in self.ledger.high.values()) - self._live_at_start
        allowed = min(rise // _RISE_PER_OPERATOR, _MOST_OPERATORS_WHILE_RISING)
        return window.operators < allowed

    def _before_backward(self, window: Window, frame: FrameType) -> None:
        window.backward_times.append(self.ledger.time)
        self.flow.forget_exits()
        with internals.unobserved():
            for loss in internals.losses_of_backward(frame):
                if entry := self.ledger.find(loss):
                    self.flow.note_loss(entry)
                    window.loss_graphs.add(entry.graph)
        # A mode cannot be taken off during backward, however long that turns out to be.
        if window.operators > _MOST_OPERATORS:
            mode.detach()

    def _assign_roles(self, optimizer: Any) -> None:
        for group in vars(optimizer).get("param_groups", ()):
            for parameter in group["params"]:
                self.ledger.note_parameter(parameter)
        for state in list(vars(optimizer).get("state", {}).values()):
            for value in state.values() if type(state) is dict else ():
                if isinstance(value, torch.Tensor):
                    self.ledger.assign(value, "optimizer state")
