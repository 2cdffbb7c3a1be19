"""Tier 1: counters at the end of each step, thinned so that cost and record stay bounded."""

from __future__ import annotations

import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from ..._growth.budget import Budget, RunTime
from ..._record.events import COUNTED_POOLS, Sample
from ..torch import internals
from . import devices, host
from .handles import POOLS

# Every one of the first steps is read and written. Later a row covers a share of the run so far.
_DENSE_STEPS = 128
_STEPS_OF_A_NEW_LOOP = 24  # Enough to judge a short validation loop.
_ROWS_TO_DOUBLE = 32
_READINGS_TO_DOUBLE = 6  # Of each loop, so that a short one is not lost among another's many steps.
# Reading malloc's totals takes milliseconds on an untidy heap. Past this, the rows are fewer.
_BUDGET = Budget(0.1, 1 / 600)
_LONGEST_GAP_SECONDS = 5.0  # So that a job that is killed has a recent reading.
_SPARING_GAP_SECONDS = 2.0  # Most loader workers are gone by then, and cost nothing.
_RISE_THAT_ENDS_SPARING = 16 << 20  # More than a worker's batches take.
_ROWS_TO_DOUBLE_IF_COSTLY = 12  # Still enough to tell a trend from a step.
_CALM_RISE = 256 << 10  # Less between two readings is a worker's ordinary churn.
# After a slow reading, a rest of up to so many times its length.
_LONGEST_REST = 100


class _StepEnder(Protocol):
    """The call site that ends a loop's steps."""

    id: int
    steps_ended: int


class Sampler:
    def __init__(self, write: Callable[[object], None], run: RunTime) -> None:
        self.in_worker = False
        self._is_sparing = False
        self.latest = Sample(0, time.time())
        self.capacities: dict[str, int | None] = {}
        self._write = write
        self._row: Sample | None = None
        self._rows = self._next_row = self._close_until = self._high = self._private = 0
        self._next_reading = 0.0
        self._next_in_loop: Counter[_StepEnder] = Counter()
        """In the steps that this site ends."""
        self._next_slow_reading, self._rest = 0.0, 2.0
        self._run = run
        self._seconds = self._high_point_seconds = 0.0

    def is_due(self, step: int) -> bool:
        is_row_due = step >= self._next_row and self._rows > 0
        return is_row_due or self._run.now() >= self._next_reading

    def steps_until_due(self, step: int, ender: _StepEnder, seconds_a_step: float) -> int:
        due = math.ceil((self._next_reading - self._run.now()) / max(seconds_a_step, 1e-6))
        if self._rows:
            due = min(due, self._next_row - step)
        return due if self.in_worker else min(due, self._next_in_loop[ender] - ender.steps_ended)

    def spare(self) -> None:
        """For one of many alike workers: read it rarely while it is calm, and not if soon gone."""
        self._is_sparing = True
        self._next_reading = self._run.now() + _SPARING_GAP_SECONDS

    def stay_close(self, step: int) -> None:
        """A loop that is new at this step may be over before the next reading."""
        if not self.in_worker:
            self._next_row, self._close_until = step, step + _STEPS_OF_A_NEW_LOOP

    def note_step(self, step: int, ender: _StepEnder) -> None:
        if ender.steps_ended >= self._next_in_loop[ender] and not self.in_worker:
            self._next_row = min(self._next_row, step)

    def charge(self, seconds: float) -> None:
        """Space the readings by the CPU time that this one has cost."""
        seconds, self._high_point_seconds = seconds + self._high_point_seconds, 0.0
        self._seconds += seconds
        gap = self._run.on_the_wall(seconds / _BUDGET.share)
        longest = _SPARING_GAP_SECONDS if self._is_sparing else _LONGEST_GAP_SECONDS
        self._next_reading = self._run.now() + min(gap, longest)

    def note_high_point(self, step: int) -> None:
        """Before backward, when the step's activations are all there."""
        if self.is_due(step + 1) and self._high_point_seconds < _BUDGET.seconds / 100:
            started = self._run.thread_time()
            if heap := host.heap():
                self._high = max(self._high, heap[0])
            self._high_point_seconds += self._run.thread_time() - started

    def read(self, step: int, ender: _StepEnder) -> int:
        """Take a reading, and return one figure for all the memory in use."""
        last, turns = self.latest, ender.steps_ended
        self._next_in_loop[ender] = turns + turns // _READINGS_TO_DOUBLE + 1
        sample = Sample(step, round(time.time(), 6), ender.id, devices=devices.read_all())
        sample.heap, sample.heap_free = host.heap() or (None, None)
        sample.heap_high, self._high = sample.heap and max(sample.heap, self._high), 0
        sample.resident, sample.resident_peak = host.resident(), host.resident_peak()
        sample.mapped, sample.pinned = host.mapped(), devices.pinned()
        sample.descriptors, sample.threads = host.descriptors(), POOLS["threads"].count()
        sample.compiled_graphs = internals.compiled_graph_count()
        sample.profiling = internals.is_profiling()
        sample.blocks, sample.children, sample.helpers = last.blocks, last.children, last.helpers
        if self._run.now() >= self._next_slow_reading:
            self._read_slow_counters(sample)
        self.meet(sample.devices)
        self.latest = sample
        if self._is_sparing and last.resident and sample.resident:
            if sample.resident - last.resident > _RISE_THAT_ENDS_SPARING:
                self._is_sparing, self._next_row = False, step
        in_use = sample.in_use + sum(each.allocated for each in sample.devices.values())
        self._row = _merged(self._row, sample)
        return in_use + self._private + (sample.pinned or 0)

    def meet(self, names: Iterable[str]) -> None:
        for name in set(names) - self.capacities.keys():
            self._write(device := devices.describe(name))
            self.capacities[name] = device.total_bytes

    def counts(self) -> dict[str, int | None]:
        counts = {name: getattr(self.latest, name) for name in COUNTED_POOLS}
        return {} if self.in_worker else {**counts, "atexit": POOLS["atexit"].count()}

    def _read_slow_counters(self, sample: Sample) -> None:
        started = self._run.thread_time()
        sample.blocks = sys.getallocatedblocks()
        sample.children = None if self.in_worker else POOLS["children"].count()
        sample.helpers = (
            sum(map(host.of_a_helper, POOLS["children"].members())) if sample.children else 0
        )
        rest: float = 2 if sample.step < _DENSE_STEPS else 20
        if self.in_worker:
            earlier, sample.private = self._private, host.private()
            self._private = sample.private or 0
            # Counting a worker's own pages takes milliseconds, so it is rare while they are calm.
            is_calm = self._private - earlier < _CALM_RISE
            self._rest = min(4 * self._rest, _LONGEST_REST) if is_calm else rest
            rest = 1 / _BUDGET.share if self._is_sparing else self._rest
        self._next_slow_reading = self._run.now() + rest * (self._run.thread_time() - started)

    def write_if_due(self, step: int) -> bool:
        if step < self._next_row:
            return False
        self._rows += 1
        if self._is_sparing:
            self._next_row = 4 * step
        elif step < self._close_until:
            self._next_row = step + 1
        elif not self._run.affords(self._seconds, _BUDGET):
            self._next_row = step + max(step // _ROWS_TO_DOUBLE_IF_COSTLY, 1)
        else:
            self._next_row = step + (1 if self._rows < _DENSE_STEPS else step // _ROWS_TO_DOUBLE)
        self.flush()
        return True

    def flush(self) -> None:
        if self._row is not None:
            self._write(self._row)
            self._row = None


def _merged(row: Sample | None, sample: Sample) -> Sample:
    if row is None:
        return sample
    if row.heap is not None and sample.heap is not None:
        sample.heap_high = max(row.heap_high or 0, sample.heap_high or 0)
        sample.heap = min(row.heap, sample.heap)
    sample.private = sample.private or row.private
    for name, device in sample.devices.items():
        device.allocated = min(device.allocated, row.devices.get(name, device).allocated)
    return sample
