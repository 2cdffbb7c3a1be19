"""One cause is one finding: suspects that share their memory, or their line, go together."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cached_property

from ..._record.events import Site
from ..._report.model import Place
from ..process import Watched
from .cases import Case, Rate
from .stores import line_to_change, outlives_its_step


@dataclass
class Group:
    cases: list[Case]
    """The one to name comes first."""

    @property
    def lead(self) -> Case:
        return self.cases[0]

    @property
    def holders(self) -> list[Case]:
        """Those that must change, as opposed to variables that merely pass the graph along."""
        return [
            self.lead,
            *(c for c in self.cases[1:] if c.kind != "chain" or outlives_its_step(c)),
        ]

    @property
    def watched(self) -> Watched:
        return self.lead.watched

    @cached_property
    def rate(self) -> Rate:
        return sum((case.rate for case in self.cases), Rate()) * self.turns_per_step

    @property
    def kept(self) -> int:
        return round(sum(case.kept for case in self.cases))

    @property
    def device(self) -> str:
        return max(self.cases, key=lambda case: case.rate.bytes).latest.device

    @property
    def traits(self) -> set[str]:
        return {trait for case in self.cases for trait in case.traits}

    @property
    def has_graph(self) -> bool:
        return self.lead.kind == "chain" or self.rate.nodes > 0

    @cached_property
    def backward_sites(self) -> list[Site]:
        """The backward calls in its loop."""
        return self.watched.sites_beside(self.lead.site, "backward")

    @property
    def loop(self) -> Place | None:
        if self.turns_per_step > 1 and (loops := self.watched.sources.loops(self.lead.blamed)):
            return self.watched.sources.place(loops[-1].frame)
        return self.watched.loop_place(self.lead.site)

    @cached_property
    def turns_per_step(self) -> float:
        """A loop over prompts is the batch loop, although the loop over tokens calls the model."""
        lead, turns = self.lead, self.lead.turns_between_gains
        site = self.watched.sites.get(lead.site)
        if turns < 2 or not site or site.kind == "loader":
            return 1.0
        sources = self.watched.sources
        loops = [each for each in sources.loops(lead.blamed) if isinstance(each.node, ast.stmt)]
        store = sources.statement(lead.blamed[-1]) if loops else None
        if store is None or store.around[-1] is not loops[-1].node:
            return 1.0  # It is stored only now and then, as under `if step % 10 == 0`.
        if "epoch" in (sources.place(loops[-1].frame).source or "").lower():
            return 1.0
        own_sites = [s for s in self.watched.sites if self.watched.loop_of(s) == loops[-1]]
        calls = (sources.innermost(each.stack) for each in self.backward_sites)
        trains = any(place and ".backward" in (place.source or "") for place in calls)
        own = [s for s in own_sites if self.watched.sites[s].kind == "backward"]
        if trains and not own:
            return 1.0  # The training is all in the inner loop, so the outer one counts epochs.
        counted = self.watched.censuses[lead.gains[-1].census].turns
        if trains and 2 * max(counted.get(str(s), 0) for s in own) > counted.get(str(lead.site), 0):
            return 1.0  # The loop turns as often as the site does, and not every store adds.
        return turns

    def place_of(self, case: Case) -> Place | None:
        frame = line_to_change(case)[0]
        return self.watched.sources.place(frame) if frame else None


def grouped(cases: list[Case]) -> list[Group]:
    groups: list[list[Case]] = []
    for case in cases:
        joined = [
            group for group in groups if any(_belong_together(case, other) for other in group)
        ]
        groups = [group for group in groups if not any(group is each for each in joined)]
        groups.append([*(other for group in joined for other in group), case])
    return [Group(sorted(group, key=_precedence)) for group in groups]


def _precedence(case: Case) -> tuple[bool, bool, bool, float]:
    """Of `g = grad(loss, w)` and `w = w - g`, it is `w` that leads from one step to the next."""
    is_secondary = case.is_cycle or case.follows is not None
    return is_secondary, case.kind != "chain", not outlives_its_step(case), -case.rate.total


def _belong_together(first: Case, second: Case) -> bool:
    for one, other in ((first, second), (second, first)):
        if any(other.suspect.id in gain.shares_with for gain in one.gains):
            return True
    both_outgrew = first.outgrew_the_census and second.outgrew_the_census
    if both_outgrew or (first.rate.shared and second.rate.shared):
        return True
    line, other_line = line_to_change(first)[0], line_to_change(second)[0]
    return line is not None and line == other_line
