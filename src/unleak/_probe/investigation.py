"""Carries out, step by step, what the policy decides: readings, traces, censuses and lines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType

from .._growth.budget import RunTime
from .._growth.thresholds import LEAKING_RATE
from .._record.events import Blind
from .._record.holder_events import Census
from .census.runner import CensusRunner
from .census.sightings import Sighting
from .census.survey import Order, Result, Survey
from .counters.sampler import Sampler
from .objects import roots
from .policy.own_memory import OwnMemory
from .policy.planner import Planner, Reason
from .policy.retrace import Retrace
from .policy.schedule import LoopSchedule
from .steps.clock import CallSite, Clock
from .suspects.register import Suspects
from .torch import internals
from .trace import mode
from .trace.tracer import Tracer

# A census's walk. With the fork, the comparison and the start of a trace, which all take longer in
# a large process, a pause stays under a second.
_WALK_SECONDS, _WALK_SECONDS_IF_LARGE, _LARGE_PROCESS = 0.7, 0.45, 1 << 30
_FIRST_STEPS_TRACED = 100  # Where steps have few operators, tracing many of them costs no more.
_MOST_LOOPS = 8  # Each keeps its last census, which for a large model is a megabyte.


@dataclass
class _Loop:
    schedule: LoopSchedule = field(default_factory=LoopSchedule)
    memory: bytes | None = None
    """What its last census left for the next."""
    census: Census | None = None


def _explained(sightings: list[Sighting], rise: int, *, whole: bool) -> dict[int, float]:
    """Each suspect's part of the counters' rise."""
    parts = {each.key: max(each.least_cost, 1) for each in sightings}
    total, most = sum(parts.values()), sum(each.most_cost for each in sightings)
    explained = max(total, rise if whole else min(rise, most))
    return {key: explained * part / total for key, part in parts.items()}


class Investigation:
    def __init__(
        self, clock: Clock, write: Callable[[object], None], fail: Callable[[Exception], None]
    ) -> None:
        self._run = run = RunTime()
        self.sampler = Sampler(write, run)
        self.tracer = Tracer(write, fail)
        self.suspects = Suspects(clock, run, write, fail, self.tracer.ledger)
        self.runner = CensusRunner(write)
        self.planner = Planner(lambda budget, cost: run.affords(self._seconds + cost, budget))
        self._clock, self._write = clock, write
        self._loops: dict[CallSite, _Loop] = {}
        self._latest = _Loop()
        self._library_paths: list[roots.Path] = []
        self._censuses, self._census_seconds = 0, 0.0
        self._own, self._retrace = OwnMemory(), Retrace()

    @property
    def _seconds(self) -> float:
        """The first trace is left out, or a long one would leave nothing for any other look."""
        return self._census_seconds + self.tracer.seconds - self.tracer.first_seconds

    def is_at_rest(self) -> bool:
        """No operator and no line is being traced."""
        return self.tracer.window is None and not self.suspects.lines.watches and mode.is_idle()

    def on_new_site(self, site: CallSite, frame: FrameType) -> None:
        """Code that runs for the first time may hold the peak, and never run again."""
        self.sampler.stay_close(self._clock.step)
        if self.planner.counters_only:
            return
        if site.kind == "backward" and not self._censuses and not self.planner.in_worker:
            if all(other.inner for other in self._clock.sites if other is not site):
                # This call will end the steps. If its second turn crashes, that needs a baseline.
                self._take_census(self._add_loop(site), site, frame, 0, "start")
        is_fresh = self.tracer.window is None or self.tracer.window.last_step == self._clock.step
        if site.kind in ("forward", "backward", "loader", "loop", "manual") and is_fresh:
            # However much was spent while the data was prepared, the training holds the peak.
            passes = [each for each in self._clock.sites if each.kind == "backward"]
            if self._may_trace(for_a_leak=passes == [site]):
                steps = 2 if self.tracer.last_window else _FIRST_STEPS_TRACED
                self._trace(steps, at_step_start=not self._clock.step)

    def on_backward(self, frame: FrameType) -> None:
        if self.suspects.lines.watches:
            self.suspects.lines.follow_into_backward(frame)
        self.tracer.on_backward()

    def on_larger_input(self) -> None:
        """One unusually long batch is the usual cause of a late peak."""
        if self._may_trace():
            self._trace(1, at_step_start=False)

    def on_step(self, site: CallSite, frame: FrameType) -> None:
        step, was_tracing = self._clock.step, self.tracer.window is not None
        if not (was_tracing or self.sampler.is_due(step)):
            if self.suspects.lines.watches:
                self.suspects.read_gauges(site, frame, with_counters=False)
                self.suspects.watch_lines(frame)
            return
        loop = self._loops.get(site) or self._add_loop(site)
        in_use = self._read(site, frame, was_tracing=was_tracing)
        loop.schedule.note(site.steps_ended, in_use, self.suspects.still_gaining())
        if self.planner.counters_only:
            return
        self._consider_census(loop, site, frame, in_use)
        if self.tracer.window is None and self._may_trace():
            sample, leaks = self.sampler.latest, self.suspects.one_leaks()
            if self._retrace.is_due(sample, in_use, self.tracer.highest, leaks=leaks):
                self._trace(1)
                self._retrace.has_begun = self.tracer.window is not None
        self.suspects.watch_lines(frame)
        if wishes := self.suspects.wanting_a_trace():
            if self._may_trace(for_a_leak=any(wishes)):
                self._trace(3)

    def order(self, frame: FrameType | None, finished: list[FrameType]) -> Order:
        """For a census outside the schedule. It is compared with the latest one."""
        order = Order(roots.gather(frame, finished), self.tracer.ledger, self._clock.step)
        order.memory = self._latest.memory
        order.library_paths, order.known = self._library_paths, self.suspects.kinds()
        return order

    def look_in(self, paths: list[roots.Path]) -> None:
        """Have each census walk these globals of libraries too."""
        self._library_paths += [path for path in paths if path not in self._library_paths]

    def record_census(
        self, result: Result, turns: dict[str, int], site: CallSite | None, reason: str
    ) -> Census:
        self._censuses += 1
        earlier = (self._loops[site] if site else self._latest).census
        census = Census(self._censuses, self._clock.step, site.id if site else None, turns)
        census.since, census.reason = earlier.id if earlier else None, reason
        census.storage_bytes, census.searched = result.storage_bytes, result.searched
        census.deep = bool(result.searched)
        census.largest_objects, census.largest_objects_bytes = result.largest_objects
        self._write(census)
        known = self.suspects.kinds()
        if result.cut_short and not any(s.gain.nodes and s.key in known for s in result.sightings):
            unseen = (
                "part of a very large graph or set of objects, where the search ran out of time"
            )
            self._write(Blind(unseen, of_holders=True))
        if result.skipped_old_objects:
            self._write(
                Blind("older garbage and libraries' own variables, among millions of objects")
            )
        return census

    def _read(self, site: CallSite, frame: FrameType, *, was_tracing: bool) -> int:
        """Reads the gauges and the counters. Returns the program's own memory in use."""
        step, started, was_settling = (
            self._clock.step,
            self._run.thread_time(),
            self.tracer.is_settling,
        )
        self.suspects.read_gauges(site, frame)
        self.tracer.on_step(step)
        tables = self.tracer.own_bytes  # First, as it drops what is no longer needed.
        tables += sum(len(each.memory or b"") for each in self._loops.values())
        in_use = self.sampler.read(step, site)
        own = self.sampler.latest.own = self._own.share_of(in_use, tables, is_settling=was_settling)
        self._retrace.note(self.sampler.latest, in_use - own, was_traced=was_tracing)
        if self.sampler.write_if_due(step):
            self.suspects.write_trends()
        self.sampler.charge(0 if was_tracing else self._run.thread_time() - started)
        return in_use - own

    def _trace(self, steps: int, *, at_step_start: bool = True) -> None:
        if not self.planner.in_worker:
            self._own.expect_a_trace()
            self.tracer.open(self._clock.step, steps, at_step_start=at_step_start)

    def _add_loop(self, site: CallSite) -> _Loop:
        with_memory = [each for each in self._loops.values() if each.memory is not None]
        if len(with_memory) >= _MOST_LOOPS:
            min(with_memory, key=lambda each: each.schedule.turns).memory = None
        return self._loops.setdefault(site, _Loop())

    def _consider_census(self, loop: _Loop, site: CallSite, frame: FrameType, in_use: int) -> None:
        pools = self.planner.rising_pools(self._clock.step, self.sampler.counts())
        for name in pools.keys() - {"atexit"}:
            self.suspects.suspect_pool(name, pools[name])
        hooks, is_only = internals.hooks_registered(), len(self._loops) == 1
        reason = self.planner.census_due(
            loop.schedule, hooks, is_only_loop=is_only, leaks=self.suspects.one_leaks()
        )
        reason = "handles" if pools else reason
        if reason and not self.runner.has_given_up:
            started = self._run.time_with_children()
            self._take_census(loop, site, frame, in_use, reason)
            self._census_seconds += self._run.time_with_children() - started

    def _take_census(
        self, loop: _Loop, site: CallSite, frame: FrameType, in_use: int, reason: Reason
    ) -> None:
        schedule, order, risen = loop.schedule, self.order(frame, []), reason == "rise"
        order.memory, order.steps_since = (
            loop.memory,
            order.step - (loop.census.step if loop.census else 0),
        )
        is_large = (self.sampler.latest.resident or 0) > _LARGE_PROCESS
        order.seconds = _WALK_SECONDS_IF_LARGE if is_large else _WALK_SECONDS
        order.rise, order.is_alarmed = schedule.rise(in_use), risen or schedule.is_puzzling
        order.may_search = self.planner.may_search(schedule)
        order.seeks_handles = reason == "handles"
        if self.suspects.one_leaks() or (order.is_alarmed and order.may_search):
            order.need = "leak"
        turns = self._clock.turns()
        if (result := self.runner.run(order, Survey.compare)) is None:
            schedule.note_census(in_use, {}, risen=risen, new=False, open_question=False)
            return
        census = self.record_census(result, turns, site, reason)
        new = self.suspects.take(result.sightings, census.id, site, frame)
        if result.searched:
            schedule.note_search(in_use)
            self.planner.note_search(found=result.has_found_more)
        self.look_in(result.library_paths)
        del self._library_paths[:-32]
        schedule.is_puzzling = result.look_again or (risen and loop.memory is None)
        # Walking suspects that outgrew the census again would say nothing new.
        outgrown = not new and result.cut_short and bool(result.sightings)
        unsettled = schedule.is_puzzling or (risen and result.has_new_graphs)
        is_open = (unsettled or self.suspects.needs_confirming(result.sightings)) and not outgrown
        gains = _explained(result.sightings, order.rise, whole=outgrown)
        schedule.note_census(in_use, gains, risen=risen, new=new, open_question=is_open)
        loop.memory, loop.census, self._latest = result.memory, census, loop
        puzzled = result.unexplained and order.rise > order.steps_since * LEAKING_RATE
        if puzzled and not schedule.is_puzzling and not new:
            # Only the first attempt gets a trace, which tells tensors from the rest.
            puzzled = self.suspects.suspect_pool(
                "memory", 2, order.rise / max(order.steps_since, 1)
            )
        if puzzled or (new and self._is_worth_a_trace(result.sightings)):
            self._trace(2 + puzzled)

    def _is_worth_a_trace(self, sightings: list[Sighting]) -> bool:
        """To tell where the tensors are made that these suspects keep."""
        gaining = [each for each in sightings if each.gain.total_bytes]
        if (last := self.tracer.last_window) and last.was_cut_off:
            # The next would be cut off too, and show no more of what this one saw being made.
            gaining = [each for each in gaining if not any(k.origin for k in each.gain.contents)]
        is_needed = any(each.is_serious and not each.gain.traced_bytes for each in gaining)
        return bool(gaining) and self._may_trace(for_a_leak=is_needed)

    def _may_trace(self, *, for_a_leak: bool = False) -> bool:
        return self.planner.may_trace(self.tracer.last_seconds, for_a_leak=for_a_leak)
