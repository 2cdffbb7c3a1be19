"""Watches one process: takes torch's events, and contains every failure of the probe."""

from __future__ import annotations

import contextlib
import gc
import os
import platform
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Literal

from .._record import events
from .._record.control import Settings
from .._record.journal import Journal
from . import endings, errors
from .census import isolation
from .counters import host
from .investigation import Investigation
from .objects.references import state_of
from .runtime import containment
from .steps.clock import CallSite, Clock
from .steps.repeats import Repeats
from .torch import internals, passes, taps, torch
from .trace import mode

_LONGEST_WAIT_SECONDS = 5
_WAITS_FOR_A_CENSUS = 12  # On a busy machine one can take long. These outlast its deadline.


class Stopped(SystemExit):
    """Ends the program for --steps or a limit. Its `finally` blocks and exit handlers still run."""


_LOST = "the loop after step {:,}, which makes too many calls to be followed cheaply"
_FOR_THE_TRACER = ("inference", "profiler", "compiled", "detach", "resize", "replica")


class Session:
    def __init__(self, sink: Callable[[object], None], settings: Settings, forks: int = 0) -> None:
        """`forks` counts the earlier forks of this process's parent."""
        self._forks = forks
        self.clock = Clock()
        self.journal = Journal(sink)
        self.investigation = Investigation(self.clock, self.journal.write, self.fail)
        self._crashes = endings.Crashes(self.investigation, self.clock, self.journal.write)
        self._settings, self.investigation.planner.counters_only = settings, settings.counters_only
        self._repeats = Repeats(self.clock, self._steps_at_rest, mode.before_backward)
        self._lock = threading.Lock()
        self._holder: int | None = None
        self._sites_written = 0
        self.is_on = False
        self._has_stopped = False
        self._holds_collector = False
        self._postponed: Callable[[FrameType | None], None] | None = None

    def start(self) -> None:
        self.open()
        self.listen()

    def open(self) -> None:
        self.is_on = True
        containment.on_fault.append(self.fail)
        isolation.prepare()

    def listen(self) -> None:
        taps.listen(self._on_event)

    def end_call(self, frame: FrameType) -> None:
        """End a step of this session alone, whose steps are calls of one function."""
        self._on_event("call", frame, None)

    def finish(self, error: BaseException | None = None) -> None:
        """Write what is still unwritten, explain `error` if it ended the run, and switch off."""
        with self.guarded(wait=True) as entered:
            if entered:
                investigation, step = self.investigation, self.clock.step
                if error is not None:
                    self.journal.write(errors.death_by(error))
                    self._crashes.explain(error)
                investigation.tracer.close()
                investigation.sampler.flush()
                investigation.suspects.finish(sys._getframe())
                steps = step + (self.clock.step_has_work and not self._has_stopped)
                self.journal.write(events.End(steps, time.time()))
        self.switch_off()

    def note_caught(self, error: BaseException) -> None:
        if any(errors.is_out_of_memory(each) for each in errors.chain(error)):
            with self.guarded() as entered:
                if entered:
                    self._crashes.note_caught(error, sys._getframe())

    def switch_off(self) -> None:
        self.is_on = False
        if self._holds_collector:  # This may be a child, forked while another thread was guarded.
            gc.enable()
        if self.fail in containment.on_fault:
            containment.on_fault.remove(self.fail)
        passes.withdraw()
        self.investigation.suspects.lines.detach(sys._getframe())
        self.investigation.tracer.abandon()
        if mode.tidy():
            taps.stop_listening(self._on_event)

    def fail(self, error: Exception) -> None:
        with containment.SpareStack():
            if containment.is_the_programs(error):
                raise error
            if self.is_on:
                self.is_on = False
                reason = containment.announce_fault(error)
                with contextlib.suppress(Exception):
                    self.journal.write(events.Failure(reason, self.clock.step))
                self.investigation.suspects.lines.watches = []
                self.investigation.tracer.abandon()

    @contextlib.contextmanager
    def guarded(self, *, wait: bool = False) -> Iterator[bool]:
        """Around all close work: one thread at a time, no collection set off, no error let out."""
        if not self.is_on or not self._take_the_lock(wait=wait):
            yield False
            return
        lines = self.investigation.suspects.lines
        try:
            self._holds_collector = gc.isenabled()
            gc.disable()
            lines.is_paused = True
            self._repeats.settle()
            with internals.no_overrides():
                yield True
        except Exception as error:
            self.fail(error)
        finally:
            lines.is_paused = False
            if self._holds_collector:
                gc.enable()
            self._holds_collector, self._holder = False, None
            self._lock.release()

    def _take_the_lock(self, *, wait: bool) -> bool:
        """Threads wait their turn, or a server would answer hundreds of requests unseen.

        Not for a holder that has been waited for in vain, which may be waiting for this thread.
        """
        holder = self._holder
        wait = wait or holder not in (None, threading.get_ident())
        runner = self.investigation.runner
        for _ in range(_WAITS_FOR_A_CENSUS if wait and holder != threading.get_ident() else 1):
            edges = runner.edges
            if self._lock.acquire(wait, _LONGEST_WAIT_SECONDS if wait else -1):
                self._holder = threading.get_ident()
                return True
            if not runner.has_run_since(edges):
                break
        self._holder = None if holder != threading.get_ident() else holder
        return False

    def when_free(self, task: Callable[[FrameType | None], None], frame: FrameType | None) -> None:
        """For a signal handler, which may have interrupted the probe itself."""
        with self.guarded() as entered:
            if entered:
                task(frame)
            else:
                self._postponed = task

    def stop(
        self,
        reason: Literal["steps", "limit"],
        frame: FrameType | None,
        device: str | None = None,
        limit_bytes: int | None = None,
    ) -> None:
        """Call while guarded."""
        if not self._has_stopped:
            self._has_stopped = True
            investigation = self.investigation
            investigation.tracer.close()
            if reason == "limit":
                self.journal.write(endings.take_inventory(investigation, "limit", frame, []))
            investigation.sampler.flush()
            investigation.suspects.finish(frame)
            self.journal.write(events.Stop(reason, self.clock.step, device, limit_bytes))
        raise Stopped(0)

    def stop_now(self, frame: FrameType) -> None:
        """As for `--steps`, at the end of a step."""
        with self.guarded(wait=True) as entered:
            if entered:
                self.stop("steps", frame)
        raise Stopped(0)

    def check_devices(
        self, frame: FrameType | None, samples: dict[str, events.DeviceSample]
    ) -> None:
        """Call while guarded."""
        settings, capacities = self._settings, self.investigation.sampler.capacities
        self.investigation.sampler.meet(samples)
        for name, sample in samples.items():
            limit = settings.limit_bytes or (settings.limit_share or 0) * (
                capacities.get(name) or 0
            )
            if limit and max(sample.allocated, sample.reserved) >= limit:
                self.stop("limit", frame, name, round(limit))

    def _on_event(self, kind: Any, frame: FrameType, subject: Any) -> None:
        """The hot path: most events are only counted."""
        if not self.is_on:
            self.switch_off()
            return
        try:
            if kind in _FOR_THE_TRACER:
                self._tell_tracer(kind, frame, subject)
            elif kind == "lost":
                self.journal.write(events.Blind(_LOST.format(self.clock.step), of_steps=True))
            elif site := self.clock.site_at(kind, frame):
                self._on_call(site, frame, subject)
            if kind == "backward":
                self.investigation.on_backward(frame)
        except Exception as error:
            self.fail(error)

    def _tell_tracer(self, kind: str, frame: FrameType, subject: Any) -> None:
        """For the events that mark no step, and matter only to a trace."""
        tracer = self.investigation.tracer
        if kind == "detach":
            tracer.flow.note_detach(subject, frame)
            self._repeats.interrupt()
        elif kind == "resize":
            tracer.ledger.forget(subject)
        elif kind == "replica":
            tracer.follow_this_thread()
        else:
            if kind == "compiled":
                tracer.abandon()
                self.journal.write(events.Blind(internals.HIDDEN_BY_COMPILE))
            mode.detach()

    def _on_call(self, site: CallSite, frame: FrameType, subject: Any) -> None:
        if self._holder is not None:
            with self.guarded():  # Before the call is counted, so that a census sees whole steps.
                pass
        self._repeats.settle(site, subject)
        ends_step = self.clock.fire(site, subject)
        is_larger = site.kind == "forward" and site.sees_larger_input(frame)
        is_at_rest = self.investigation.is_at_rest()
        if self._is_due(site, subject, ends_step=ends_step) or is_larger or not is_at_rest:
            if not internals.takes_no_step():
                self._look_closer(site, frame, subject, ends_step=ends_step, is_larger=is_larger)
            is_at_rest = self.investigation.is_at_rest()
            if not (ends_step and is_at_rest):
                self._repeats.interrupt()
        if is_at_rest:
            self._repeats.offer(site, subject, ends_step=ends_step)

    def _steps_at_rest(self, ender: CallSite, seconds_a_step: float) -> int:
        """The step before a reading is looked at, for its high point."""
        step = self.clock.step
        due = self.investigation.sampler.steps_until_due(step, ender, seconds_a_step)
        return (
            0 if self._has_stopped else min(due, (self._settings.steps or sys.maxsize) - step) - 1
        )

    def _is_due(self, site: CallSite, subject: Any, *, ends_step: bool) -> bool:
        investigation, step = self.investigation, self.clock.step
        if ends_step:
            investigation.sampler.note_step(step, site)
        if site.kind == "backward":
            investigation.sampler.note_high_point(step)
        elif site.kind == "optimizer" and investigation.tracer.flow.count_step(subject):
            return True
        return site.id >= self._sites_written or (
            ends_step
            and (investigation.sampler.is_due(step) or self._must_stop() or bool(self._postponed))
        )

    def _must_stop(self) -> bool:
        return self._has_stopped or self.clock.step >= (self._settings.steps or sys.maxsize)

    def _look_closer(
        self, site: CallSite, frame: FrameType, subject: Any, *, ends_step: bool, is_larger: bool
    ) -> None:
        investigation, step = self.investigation, self.clock.step
        with self.guarded() as entered:
            if not entered:
                return
            if site.id >= self._sites_written:
                self._introduce(site, frame, subject)
            if ends_step:
                investigation.on_step(site, frame)
                self.check_devices(frame, investigation.sampler.latest.devices)
                if self._must_stop() and not investigation.sampler.in_worker:
                    self.stop("steps", frame)
            elif self.clock.has_threads and investigation.suspects.lines.watches:
                investigation.suspects.lines.attach(frame)
            if is_larger:
                investigation.on_larger_input()
            if site.kind == "optimizer":
                investigation.tracer.flow.check(subject, step, frame)
            investigation.tracer.on_event(site.kind, site.id, frame, subject)
            mode.tidy()
            if task := self._postponed:
                self._postponed = None
                task(frame)

    def _introduce(self, site: CallSite, frame: FrameType, subject: object) -> None:
        if not self._sites_written:
            role = role_in_the_job()
            if (worker := internals.worker_info()) is not None:
                role.worker = worker.id
                self.investigation.sampler.in_worker = self.investigation.planner.in_worker = True
                # The first workers of a training and of a validation loader stand for the rest.
                if self._forks >= 2 * worker.num_workers:
                    self.investigation.sampler.spare()
            self.journal.write(role)
            for what in internals.blind_spots:
                self.journal.write(events.Blind(what))
        for each in self.clock.sites[self._sites_written :]:
            event = events.Site(each.id, each.kind, each.user_stack)
            event.evaluates = each is site and state_of(subject).get("training") is False
            event.retains_graph = each.kind == "backward" and internals.asks_to_retain(frame)
            event.creates_graph = each.kind == "backward" and internals.leaves_graphs(frame)
            self.journal.write(event)
            self._sites_written += 1
        self.investigation.on_new_site(site, frame)


def this_process(started: float, *, takes_requests: bool) -> events.Process:
    versions = platform.python_version(), str(torch.__version__)
    return events.Process(
        os.getpid(), os.getppid(), platform.node(), started, *versions, takes_requests, weighs=True
    )


def role_in_the_job() -> events.Role:
    role = events.Role(descriptor_limit=host.descriptor_limit())
    if place := internals.rank_and_size():
        role.rank, role.world_size = place
    elif os.environ.get("RANK", "").isdigit() and os.environ.get("WORLD_SIZE", "").isdigit():
        role.rank, role.world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return role
