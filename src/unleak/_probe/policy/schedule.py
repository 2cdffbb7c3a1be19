"""When a loop is due for a census: at its start, when its floor rises, and ever more rarely."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping

from ..._growth.shapes import Point, classify

FIRST_GAP = 3  # Turns between the first two censuses: few enough for a run of five steps.
_FLOOR_READINGS = 3  # A rise must last so many, or it is only a larger batch.
_MOST_READINGS = 32  # They are judged at each reading, so older ones are thinned.
_STEADY_RISE = 24 << 10  # Just above what Python's and torch's own free lists take as they fill.
_SUDDEN_RISE = 512 << 10  # So much gets a look whatever its shape: it may be a rare large gain.
_LARGEST_THRESHOLD = 64 << 20  # However many rises came to nothing, one this large gets a look.
_MARGIN = 1.2  # Known suspects may grow this much faster than measured.


class LoopSchedule:
    def __init__(self) -> None:
        self.turns = 0
        """Steps that this loop has ended."""
        self.censuses = 0
        self._newest_suspect = 0
        """The census that named it, if there is one."""
        self.repeats = 0
        """Censuses since the last that found something new, or that a rise called for."""
        self.is_puzzling = False
        """Its last census left a rise unexplained."""
        self._last_turn = self._gap = 0
        self._follows_up = False
        self._remainder: list[Point] = []
        """Since the last census: memory in use, less what the suspects should have gained."""
        self._in_use: list[Point] = []
        """Since the loop settled, whatever explains it."""
        self._searched: Point | None = None
        self._at_census = 0
        self._rates: dict[int, float] = {}
        self._expected: Counter[int] = Counter()
        self._fruitless = 0

    def note(self, turns: int, in_use: int, gaining: Mapping[int, int | None]) -> None:
        """A suspect that has stopped, or is emptied now and then, must not hide a new rise.

        `gaining` has the others, each with the most that it can have gained, if that is known.
        """
        earlier, self.turns = self._remainder[-1][0] if self._remainder else turns, turns
        for key, most in gaining.items():
            self._expected[key] += round(_MARGIN * self._rates.get(key, 0) * (turns - earlier))
            self._expected[key] = min(self._expected[key], most or self._expected[key])
        _extend(self._remainder, (turns, in_use - self._expected.total()))
        _extend(self._in_use, (turns, in_use))

    def has_trend(self) -> bool:
        """Memory keeps rising, and by more than one jump among a few readings."""
        if not (course := classify(self._in_use)).rises:
            return False
        span = self.turns - self._in_use[0][0]
        pairs = itertools.pairwise(self._in_use)
        jumps = (high - low for (start, low), (end, high) in pairs if end - start <= span / 2)
        return max(jumps, default=0) < course.total * 2 / 3

    def has_kept_its_pace(self) -> bool:
        """Since the heap was last searched. What was only warming up has slowed down by now."""
        if self._searched is None:
            return True
        (start, first), (turn, level), (now, last) = (
            self._in_use[0],
            self._searched,
            self._in_use[-1],
        )
        return 2 * (last - level) * max(turn - start, 1) >= (level - first) * (now - turn)

    def unsearched(self) -> float:
        """What the floor of memory has gained since the heap was last searched."""
        if not (levels := [level for _, level in self._in_use]):
            return 0
        return min(levels[-_FLOOR_READINGS:]) - (
            self._searched[1] if self._searched else min(levels)
        )

    def note_search(self, in_use: int) -> None:
        self._searched = (self.turns, in_use)

    def is_starting(self) -> bool:
        return self.censuses < 2 and self.turns >= self._last_turn + self._gap

    def has_unmeasured_suspect(self) -> bool:
        """Measuring one takes two more censuses."""
        return self._newest_suspect > max(self.censuses - 2, 0)

    def is_routine(self) -> bool:
        return self.turns >= max(2 * self._last_turn, self._last_turn + self._gap)

    def is_follow_up(self) -> bool:
        return self._follows_up and self.turns >= self._last_turn + self._gap

    def has_risen(self, least: int = 0) -> bool:
        """By more than the suspects so far explain."""
        levels = [level for _, level in self._remainder]
        if len(levels) <= _FLOOR_READINGS:
            return False
        rise, backed_off = min(levels[-_FLOOR_READINGS:]) - min(levels), 4**self._fruitless
        largest = _LARGEST_THRESHOLD + min(levels) / 8
        steady, sudden = (min(each * backed_off, largest) for each in (_STEADY_RISE, _SUDDEN_RISE))
        if rise <= max(steady, least):
            return False
        if rise > sudden:
            return True
        course = classify(self._remainder)  # Among thinned readings a jump looks like a slope.
        return course.rises and min(course.total, course.rate * self.turns) > steady

    def rise(self, in_use: int) -> int:
        """Since the last census, if that is more than warm-up and the counters' noise."""
        rise = in_use - self._at_census
        return rise if self.censuses > 1 and rise > _STEADY_RISE // 2 else 0

    def note_census(
        self, in_use: int, gains: dict[int, float], *, risen: bool, new: bool, open_question: bool
    ) -> None:
        """`gains`: of each suspect since the last. `open_question`: something is to confirm."""
        turns, was_alarmed = max(self.turns - self._last_turn, 1), risen or self.is_puzzling
        self._rates = {key: gain / turns for key, gain in gains.items()}
        self.repeats = 0 if new or risen else self.repeats + 1
        self._fruitless += risen and not new
        is_urgent = new or (risen and open_question and self._fruitless < 3)
        self._gap = FIRST_GAP + 1 if is_urgent else max(2 * self._gap, FIRST_GAP)
        self._follows_up, self._at_census = open_question, in_use
        self._last_turn, self.censuses = self.turns, self.censuses + 1
        self._newest_suspect = self.censuses if new else self._newest_suspect
        self._remainder, self._expected = [(self.turns, in_use)], Counter()
        if self.censuses == 2 and not was_alarmed:
            self._in_use = [(self.turns, in_use)]


def _extend(series: list[Point], point: Point) -> None:
    if len(series) == _MOST_READINGS:
        half = series[: _MOST_READINGS // 2]
        pairs = zip(half[::2], half[1::2], strict=True)
        series[: len(half)] = [min(pair, key=lambda at: at[1]) for pair in pairs]
    series.append(point)
