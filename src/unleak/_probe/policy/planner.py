"""Decides whether to look more closely now, and says why. All looks draw on one account."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

from ..._growth.budget import Budget
from ..._growth.shapes import Point, classify
from ..._growth.thresholds import FEWEST_STEPS, LEAKING_COUNT, LEAKING_TOTAL, WORTH_A_SEARCH
from .schedule import LoopSchedule

Reason = Literal["start", "routine", "rise", "follow-up", "hooks", "handles"]
# How far each kind of look may draw on the account: docs/cost.md.
_ROUTINE, _IN_CASE = Budget(0.0, 0.004), Budget(0.7, 0.01)
_KNOWN_LEAK, _RISING = Budget(0.6, 0.02), Budget(6.0, 0.03)
_ALWAYS_AFFORDED = 4  # Censuses of a loop that rises: two to name a suspect, and two to measure it.
_LARGE_JUMP = LEAKING_TOTAL // 4  # Smaller ones show a trend before they add up to a leak.
_FREE_SEARCHES = 3  # Of the heap. A library's variable takes two to find, and one to measure.
_WORKER_RISE = 4 << 20  # Loader workers come and go, so only a rise this large gets them a census.


class Planner:
    def __init__(self, affords: Callable[[Budget, float], bool]) -> None:
        """`affords` is told what a look is expected to cost."""
        self.in_worker = self.counters_only = False
        self._affords = affords
        self._hooks_at_census, self._hooks_worth_a_census = 0, LEAKING_COUNT // 2
        self._vain_searches = 0
        self._counts: dict[str, list[Point]] = {}
        self._counts_worth_a_census: dict[str, float] = {}

    def may_trace(self, seconds: float, *, for_a_leak: bool = False) -> bool:
        budget = _RISING if for_a_leak else _IN_CASE
        return not (self.in_worker or self.counters_only) and self._affords(budget, seconds)

    def may_search(self, loop: LoopSchedule) -> bool:
        """The whole heap, which takes twenty censuses' time. Each in vain asks more of the next."""
        if loop.unsearched() >= _LARGE_JUMP * 2 ** min(self._vain_searches, 4):
            return True
        beyond = self._vain_searches - _FREE_SEARCHES
        if beyond >= 0 and loop.unsearched() < WORTH_A_SEARCH * 2 ** min(beyond, 6):
            return False
        return loop.has_trend() and loop.has_kept_its_pace()

    def note_search(self, *, found: bool) -> None:
        self._vain_searches = 0 if found else self._vain_searches + 1

    def rising_pools(self, step: int, counts: Mapping[str, int | None]) -> dict[str, int]:
        """Those that have gained enough for another look, each with the steps that a gain takes."""
        found = {}
        for name, count in counts.items():
            series = self._counts.setdefault(name, [])
            if count is None or (series and series[-1][1] == count):
                continue
            series[:] = [
                *series[-62:],
                *[(step - 1, last) for _, last in series[-1:]],
                (step, count),
            ]
            enough = self._counts_worth_a_census.get(name, LEAKING_COUNT / 2)
            if (course := classify(series)).rises and course.total >= enough:
                self._counts_worth_a_census[name] = 4 * course.total
                found[name] = round(1 / course.rate) + 1
        return found

    def census_due(
        self, loop: LoopSchedule, hooks: int, *, is_only_loop: bool, leaks: bool
    ) -> Reason | None:
        """`hooks` counts all that were ever registered. Each is too small for a counter to show."""
        is_settled = loop.censuses > 1 or self.in_worker or loop.turns > FEWEST_STEPS
        risen = is_settled and loop.has_risen(_WORKER_RISE * self.in_worker)
        reason: Reason | None = None
        if not (risen or loop.is_follow_up()):
            reason = self._precaution(loop, hooks - self._hooks_at_census, is_only_loop)
        elif self._affords_to_follow(loop, risen=risen, leaks=leaks):
            reason = "rise" if risen else "follow-up"
        self._hooks_at_census = hooks if reason else self._hooks_at_census
        return reason

    def _affords_to_follow(self, loop: LoopSchedule, *, risen: bool, leaks: bool) -> bool:
        if self._affords(_IN_CASE, 0):
            return True
        is_known = not risen and not loop.is_puzzling and loop.repeats > 1
        # Searches of the heap can empty the account just as they name the holder.
        if loop.censuses >= _ALWAYS_AFFORDED * (2 if loop.has_unmeasured_suspect() else 1):
            if not self._affords(_KNOWN_LEAK if is_known else _RISING, 0):
                return False
        return leaks or loop.unsearched() >= _LARGE_JUMP or loop.has_trend()

    def _precaution(self, loop: LoopSchedule, new_hooks: int, is_only_loop: bool) -> Reason | None:
        if self.in_worker:
            return None
        if loop.censuses > 1 and new_hooks >= self._hooks_worth_a_census:
            self._hooks_worth_a_census *= 32  # Most programs that add hooks also remove them.
            return "hooks"
        if loop.is_starting():
            return "start" if is_only_loop or self._affords(_IN_CASE, 0) else None
        return "routine" if loop.is_routine() and self._affords(_ROUTINE, 0) else None
