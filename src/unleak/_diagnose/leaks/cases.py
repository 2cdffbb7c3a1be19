"""Gathers what the record says of each suspect, and works out how fast it grows."""

from __future__ import annotations

import ast
import itertools
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property

from ..._record.events import NODE_BYTES, Frame
from ..._record.holder_events import Blame, Cleared, Gain, Link, Suspect, Trend
from ..._record.paths import expression, typeable
from ..process import Watched
from ..series import in_use, rise

_NOTABLE_CHANGE = 1.3
_RECENT_SHARE = 0.25


@dataclass
class Rate:
    bytes: float = 0.0
    nodes: float = 0.0
    python: float = 0.0
    shared: float = 0.0

    def __add__(self, other: Rate) -> Rate:
        return Rate(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __mul__(self, factor: float) -> Rate:
        return Rate(*(max(value * factor, 0) for value in vars(self).values()))

    @property
    def total(self) -> float:
        return self.bytes + self.nodes * NODE_BYTES + self.python

    @classmethod
    def of(cls, gains: list[Gain]) -> Rate:
        parts = (cls(g.bytes, g.nodes, g.python_bytes, g.shared_storages) for g in gains)
        return sum(parts, cls())


@dataclass(eq=False)
class Case:
    watched: Watched
    suspect: Suspect
    gains: list[Gain]
    trends: list[Trend] = field(default_factory=list)
    blamed: list[Frame] = field(default_factory=list)
    follows: Case | None = None
    """It grows only because this one does, as an optimizer's state follows its parameters."""

    @property
    def kind(self) -> str:
        """Buckets differ from one long list only in how the probe counts their entries."""
        return "length" if self.suspect.kind == "buckets" else self.suspect.kind

    @property
    def path(self) -> list[Link]:
        return self.suspect.path

    @property
    def trend(self) -> Trend | None:
        return self.trends[-1] if self.trends else None

    @cached_property
    def latest(self) -> Gain:
        return next((gain for gain in reversed(self.gains) if not gain.partial), self.gains[-1])

    @cached_property
    def traits(self) -> set[str]:
        return {trait for gain in self.gains for trait in gain.traits}

    @property
    def is_cycle(self) -> bool:
        return self.kind in ("garbage", "unreachable") and self.comprehension is None

    @property
    def outgrew_the_census(self) -> bool:
        """A chain that could never be walked to its end. The counters give its rate."""
        return self.kind == "chain" and self.latest.partial

    @property
    def is_in_a_library(self) -> bool:
        """No variable of the user's leads to it."""
        return self.path[0].defined is None and self.path[0].name != "__main__"

    @property
    def holds_hooks(self) -> bool:
        return self.kind == "length" and self.path[-1].name.endswith("_hooks")

    @cached_property
    def links(self) -> list[Link]:
        """The path, less the position in a tuple: an LSTM's two states are one variable."""
        links = self.path
        while self.kind == "chain" and len(links) > 2 and links[-2].type == "tuple":
            links = links[:-1]
        return links

    @property
    def holder(self) -> str:
        if self.comprehension is not None:
            name = self.watched.sources.name_assigned_at(self.comprehension)
            return name or "the result of this line"
        return expression(self.links)

    @cached_property
    def comprehension(self) -> Frame | None:
        """The comprehension whose unfinished result this is. No variable has that yet."""
        unnamed = self.path[0].kind == "native"
        if (
            not unnamed
            or self.path[0].name not in ("native", "a running loop")
            or self.through("cycle")
        ):
            return None
        loop = self.watched.loop_of(self.site)
        return loop.frame if loop and not isinstance(loop.node, ast.stmt) else None

    @property
    def name(self) -> str:
        """The last name in the holder's path."""
        named = ("name", "attribute", "closure", "default")
        names = [link.name for link in typeable(self.links) if link.kind in named]
        return next((name for name in reversed(names) if not name.isdigit()), "")

    def through(self, *types: str) -> Link | None:
        return next((link for link in self.path if link.type in types), None)

    @cached_property
    def site(self) -> int | None:
        if self.trend and self.trend.site is not None:
            return self.trend.site
        census = self.watched.censuses[self.gains[0].census]
        return self.watched.main_site if census.site is None else census.site

    @property
    def first_step(self) -> int:
        """About when it began to grow."""
        census = self.watched.censuses[self.gains[0].census]
        earlier = self.watched.censuses.get(census.since)
        return earlier.step if earlier else census.step

    def turns(self, gain: Gain) -> int:
        census = self.watched.censuses[gain.census]
        earlier = self.watched.censuses.get(census.since)
        if earlier is None:
            return 0
        key = str(self.site)
        return census.turns.get(key, 0) - earlier.turns.get(key, 0) or census.step - earlier.step

    @cached_property
    def turns_between_gains(self) -> float:
        """From before the readings became too rare to tell one gain from the next."""
        steps = [sample.step for sample in self.watched.samples]
        gaps = deque((later, later - earlier) for earlier, later in itertools.pairwise(steps))
        found, widest = 1.0, 1
        for trend in (each for each in self.trends if each.gains > 2):
            while gaps and gaps[0][0] <= trend.step:
                step, gap = gaps.popleft()
                widest = max(widest, gap if step > trend.since_step else 1)
            turns = trend.turns_growing / (trend.gains - 1)
            if widest > max(turns / 2, 1):
                break
            found = turns
        return found

    @cached_property
    def per_unit(self) -> Rate:
        """What it keeps for each entry of a container, each byte of a tensor, or else each turn."""
        gains = [gain for gain in self.gains if not gain.partial] or self.gains
        if self.kind == "storage":
            return Rate(bytes=self.latest.copies)
        if self.outgrew_the_census and (counted := rise(self.watched.series(in_use))):
            alike = {each.suspect for each in self.watched.log.all(Gain) if each.partial}
            alike &= {each.suspect for each in self.watched.log.all(Trend) if each.gains}
            return Rate(bytes=counted.rate / max(len(alike), 1))
        if self.kind == "length":
            # A passing variable owns the newest entry, which only cancels out if there was one.
            gains = [gain for gain in gains if gain.total_size > gain.size] or gains
            return self._per_entry(gains)
        gains = [gain for gain in gains if Rate.of([gain]).total > 0 and self.turns(gain) > 0]
        if self.kind == "garbage" or (self.trend and self.trend.drops):
            rates = [Rate.of([gain]) * (1 / self.turns(gain)) for gain in gains]
            rates.sort(key=lambda rate: rate.total)
            # After a cut, a graph can also change hands, so the highest rate may be too high.
            return (rates or [Rate()])[-1 if self.kind == "garbage" else len(rates) // 2]
        gains = gains[1:] or gains
        return Rate.of(gains) * (1 / max(sum(map(self.turns, gains)), 1))

    def _per_entry(self, gains: list[Gain]) -> Rate:
        """The mean, unless entries have changed in size: then the latest say what is to come."""
        if self.trend and self.trend.drops:  # A gain across a drop says nothing of an entry.
            each = sorted((_mean_entry([gain]) for gain in gains), key=lambda rate: rate.total)
            return each[len(each) // 2]
        rate, recent = _mean_entry(gains), _mean_entry(self._most_recent(gains))
        if _differ(recent.total, rate.total):
            rate = recent
        sizes = [(trend.size, trend.added_bytes) for trend in self.trends if not trend.drops]
        sizes = sorted(dict(sizes).items())
        if (quarter := len(sizes) // 4) >= 2:
            early, late = _slope(sizes[0], sizes[quarter]), _slope(sizes[-quarter - 1], sizes[-1])
            # A gauge also weighs storage that entries share, so only a change is believed.
            if _differ(early, late) and not rate.nodes:
                rate.bytes = late
        return rate

    def _most_recent(self, gains: list[Gain]) -> list[Gain]:
        """Where several loops take turns, a few steps of one say nothing of another's entries."""
        if len({self.watched.censuses[gain.census].site for gain in gains}) == 1:
            return gains[-1:]
        enough = _RECENT_SHARE * gains[-1].total_size
        sizes = itertools.accumulate(gain.size for gain in reversed(gains))
        return gains[-1 - sum(size < enough for size in sizes) :]

    @cached_property
    def rate(self) -> Rate:
        """For each turn of its loop."""
        trend, rate = self.trend, self.per_unit * 1
        if self.kind in ("length", "storage"):
            if trend and trend.turns_growing and trend.size_gained > 0:
                return rate * (trend.size_gained / trend.turns_growing)
            return rate * (self.latest.size / max(self.turns(self.latest), 1))
        traced = max(gain.traced_bytes or 0 for gain in self.gains)
        # Where a census sees only part, a traced step that ran as usual tells the whole.
        if (
            self.kind in ("garbage", "unreachable") or "opaque" in self.traits
        ) and traced > rate.bytes * 0.9:
            rate.bytes = next(g.traced_bytes for g in reversed(self.gains) if g.traced_bytes)
        return rate

    def kept_at(self, size: int, drops: int = 0) -> float:
        gain = self.latest
        if self.kind == "nested" and self.trend:
            first, trend = self.gains[0], self.trend
            turns = (size - self.trends[0].size) * trend.turns_growing / max(trend.size_gained, 1)
            return max(first.total_bytes + first.total_python_bytes + self.rate.total * turns, 0)
        if self.kind == "chain":
            # A gauge counts a chain's steps from when it was first named.
            before = self.gains[0].total_bytes + self.gains[0].total_nodes * NODE_BYTES
            return self.per_unit.total * size + (0 if drops else before - self.per_unit.total)
        total = gain.total_bytes + gain.total_nodes * NODE_BYTES + gain.total_python_bytes
        return max(total + self.per_unit.total * (size - gain.total_size), 0)

    def kept_by(self, step: int) -> float:
        earlier = [each for each in self.trends if each.step <= step]
        if earlier:
            return 0 if earlier[-1].gone else self.kept_at(earlier[-1].size, earlier[-1].drops)
        return self.rate.total * max(step - self.first_step + 1, 0)

    @cached_property
    def kept(self) -> float:
        """The most that it has held."""
        if self.trend is not None:
            highest = self.kept_at(self.trend.highest_drop, self.trend.drops)
            return max(highest, *(self.kept_at(each.size, each.drops) for each in self.trends))
        gain = max(self.gains, key=lambda each: each.total_bytes)
        since = self.watched.steps - self.watched.censuses[gain.census].step
        total = gain.total_bytes + gain.total_nodes * NODE_BYTES + gain.total_python_bytes
        return total + self.rate.total * since * (self.kind != "garbage")


def _mean_entry(gains: list[Gain]) -> Rate:
    return Rate.of(gains) * (1 / max(sum(gain.size for gain in gains), 1))


def _differ(first: float, second: float) -> bool:
    return max(first, second) > _NOTABLE_CHANGE * min(first, second)


def _slope(start: tuple[int, int], end: tuple[int, int]) -> float:
    return (end[1] - start[1]) / (end[0] - start[0])


def cases_of(watched: Watched) -> list[Case]:
    log = watched.log
    gains: dict[int, list[Gain]] = defaultdict(list)
    for gain in log.all(Gain):
        if gain.census in watched.censuses:
            gains[gain.suspect].append(gain)
    cleared = {event.suspect for event in log.all(Cleared)}
    cases = {
        suspect.id: Case(watched, suspect, gains[suspect.id])
        for suspect in log.all(Suspect)
        if suspect.path and gains[suspect.id] and suspect.id not in cleared
    }
    for trend in log.all(Trend):
        if trend.suspect in cases:
            cases[trend.suspect].trends.append(trend)
    for blame in log.all(Blame):
        if blame.suspect in cases:
            cases[blame.suspect].blamed = blame.stack
    for case, other in itertools.permutations(cases.values(), 2):
        if _is_state_for(case.path, other.path):
            case.follows = other
    return list(cases.values())


def _is_state_for(path: list[Link], other: list[Link]) -> bool:
    names = [link.name for link in path]
    groups = [*names[:-1], "param_groups"]
    return names[-1] == "state" and [link.name for link in other[: len(path)]] == groups
