"""The one judge of whether a series keeps rising: for counters, holders and CUDA snapshots.

It goes by the floor: at each point, the lowest that the series will ever be again. Whatever stands
above the floor is given back later, and so is no leak.
"""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Point = tuple[float, float]
"""A step, and the amount at that step."""

_MOST_OF_THE_RUN = 0.6  # Over a half, so that the first of two epochs is not most of the run.
_FEWEST_GAINS = 3  # One or two steps up are something being set up, and no trend.
_SLOWED = 1 / 4  # Of its mean pace. Below this, as a cache over fixed keys gets, it is levelling.


class Shape(enum.Enum):
    LEVEL = "level"
    RISING = "rising"
    STOPPED = "stopped"
    SAWTOOTH = "sawtooth"


class Course(NamedTuple):
    shape: Shape
    reason: str
    rate: float = 0.0
    """For each step, in the later part of its rise."""
    total: float = 0.0
    """What its floor has gained, less any single jumps."""
    onset: float = 0.0
    last_gain: float = 0.0

    @property
    def rises(self) -> bool:
        return self.shape is Shape.RISING


class _Gain(NamedTuple):
    """The floor rose by `amount`, at some time after `start` and by `end`."""

    start: float
    end: float
    amount: float

    def after(self, step: float) -> float:
        return self.amount * min(max((self.end - step) / (self.end - self.start), 0), 1)


def classify(series: Iterable[Point], *, matters: float = math.inf) -> Course:
    """A slow rise that follows a fast one counts only if it amounts to what `matters`."""
    points = [min(same) for _, same in itertools.groupby(sorted(series), key=lambda at: at[0])]
    if len(points) < _FEWEST_GAINS:
        return Course(Shape.LEVEL, "there are too few readings")
    course = _by_its_floor(points)
    if course.rises:
        return course
    if (freed := _before_it_was_freed(points)) is not None:
        return freed
    middle = (points[0][0] + points[-1][0]) / 2
    if matters < math.inf and len(later := [at for at in points if at[0] >= middle]) > 8:
        if (slower := _by_its_floor(later)).rises and slower.total >= matters:
            return slower._replace(reason="it slowed down, and went on rising")
    return course


def _by_its_floor(points: Sequence[Point]) -> Course:
    values = [value for _, value in points]
    floors = list(itertools.accumulate(reversed(values), min))[::-1]
    swing = max(value - floor for value, floor in zip(values, floors, strict=True))
    if swing and floors[-1] - floors[0] <= 2 * swing:
        return _under_a_swing(points)
    # What it has gained since its last fall may be one more tooth, up to the size of that fall.
    trough, fall = _last_fall(values)
    floors[trough:] = [max(floor - fall, floors[trough]) for floor in floors[trough:]]
    pairs = itertools.pairwise(zip((step for step, _ in points), floors, strict=True))
    gains = [_Gain(start, end, high - low) for (start, low), (end, high) in pairs if high > low]
    end = points[-1][0]
    if not gains:
        return Course(Shape.LEVEL, "it never rose")
    if not (steady := _without_jumps(gains, end - points[0][0])):
        total = floors[-1] - floors[0]
        return Course(Shape.STOPPED, "it only stepped up", 0, total, gains[0].start, gains[-1].end)
    return _by_its_gains(steady, end, is_exact=not swing)


def _last_fall(values: Sequence[float]) -> tuple[int, float]:
    """Its place and size. Where the deepest falls recur, the noise after them does not count."""
    falls = [(n, values[n - 1] - low) for n, low in enumerate(values) if n and low < values[n - 1]]
    deepest = max((depth for _, depth in falls), default=0)
    teeth = [(n, depth) for n, depth in falls if 2 * depth > deepest]
    return (teeth if len(teeth) > 1 else [(0, 0), *falls])[-1]


def _without_jumps(gains: list[_Gain], span: float) -> list[_Gain]:
    """Less the one or two that dwarf the rest. A gain between distant readings is no jump."""
    rest, total = sorted(gains, key=lambda gain: gain.amount), sum(gain.amount for gain in gains)
    while len(rest) >= _FEWEST_GAINS:
        start, end, amount = rest[-1]
        dwarfs = amount * _FEWEST_GAINS > total and amount > 8 * rest[-_FEWEST_GAINS].amount
        if not dwarfs or end - start > span / 8:
            return sorted(rest)
        total -= rest.pop().amount
    return []


def _by_its_gains(gains: list[_Gain], end: float, *, is_exact: bool) -> Course:
    sums = list(itertools.accumulate(gain.amount for gain in gains))
    total, last = sums[-1], gains[-1].end
    # A creep before the rise is not its beginning.
    gains = [gain for gain, so_far in zip(gains, sums, strict=True) if so_far * 64 > total]
    onset = gains[0].start
    found = Course(Shape.STOPPED, "", _rate(gains, is_exact=is_exact), total, onset, last)
    ends = [onset, *(gain.end for gain in gains)]
    pause = max(later - earlier for earlier, later in itertools.pairwise(ends))
    if end - last > 2 * pause + 1:
        return found._replace(reason="it has not risen for much longer than it ever paused")
    # Where a few gains make up most of it, the last stretch must be long enough to hold one.
    share = min(max(1 / 4, 1.5 * max(gain.amount for gain in gains) / total), 1)
    lately = sum(gain.after(end - share * (end - onset)) for gain in gains)
    if lately < _SLOWED * share * total:
        return found._replace(reason="it rises ever more slowly")
    return found._replace(shape=Shape.RISING, reason="its floor rose up to the end")


def _rate(gains: list[_Gain], *, is_exact: bool) -> float:
    """From one gain to another, so that a rise in bursts is not judged by half a period."""
    onset, last = gains[0].start, gains[-1].end
    for share in (1 / 4, 1 / 2) if is_exact else (1 / 2,):
        later = [gain for gain in gains if gain.end > last - share * (last - onset)]
        if len(gains) > len(later) >= 2 * _FEWEST_GAINS or share == 1 / 2:
            break
    if len(later) == len(gains) > 1:
        later = later[1:]
    start = gains[-len(later) - 1].end if len(later) < len(gains) else onset
    return sum(gain.amount for gain in later) / (last - start)


def _under_a_swing(points: Sequence[Point]) -> Course:
    """It swings by as much as it may have risen, so only the troughs can show a trend."""
    start, span = points[0][0], points[-1][0] - points[0][0]
    quarters: list[list[Point]] = [[], [], [], []]
    for step, value in points:
        quarters[min(int(4 * (step - start) / span), 3)].append((value, -step))
    sawtooth = Course(Shape.SAWTOOTH, "it falls back as far as it rises")
    if not all(quarters):
        return sawtooth
    first, second, third, last = [(-step, value) for value, step in map(min, quarters)]
    total = last[1] - min(first[1], second[1])
    if min(last[1] - third[1], third[1] - second[1]) <= max(total / 8, 0):
        return sawtooth
    onset = first if first[1] < second[1] else second
    rate, end = (last[1] - second[1]) / (last[0] - second[0]), points[-1][0]
    # The lowest of a few readings lies above the true trough by chance, and the rest lie far off.
    heights = [value - rate * step for step, value in points if step >= second[0]]
    scatter = sorted(heights)[len(heights) // 2] - min(heights)
    if total * min(len(quarter) for quarter in quarters[1:]) < 8 * scatter:
        return sawtooth
    total = min(total + rate * (end - last[0]), points[-1][1] - onset[1])
    return Course(Shape.RISING, "its troughs rose up to the end", rate, total, onset[0], end)


def _before_it_was_freed(points: Sequence[Point]) -> Course | None:
    """A rise through most of the run is one, although the program let go at last."""
    top = max(range(len(points)), key=lambda index: points[index][1])
    start, end = points[0][0], points[-1][0]
    if top + 1 == len(points) or points[top][0] - start <= _MOST_OF_THE_RUN * (end - start):
        return None
    course = _by_its_floor(points[: top + 1]) if top + 1 >= _FEWEST_GAINS else None
    if not course or not course.rises or course.last_gain - course.onset <= (end - start) / 2:
        return None
    if points[top][1] - points[top + 1][1] < course.total / 16:
        return None
    return course._replace(reason="it rose through most of the run, and was freed only then")
