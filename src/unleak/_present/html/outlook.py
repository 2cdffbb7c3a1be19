"""When memory runs out, counting every leak that draws on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ..._report.model import Finding, Projection


def soonest(findings: Iterable[Finding]) -> Projection | None:
    by_resource: dict[str, list[Projection]] = defaultdict(list)
    for finding in findings:
        if finding.projection:
            by_resource[finding.projection.resource].append(finding.projection)
    return min(map(_together, by_resource.values()), key=lambda each: each.steps, default=None)


def _together(projections: list[Projection]) -> Projection:
    """Each finding's projection is for that finding alone, so their rates add up."""
    first = min(projections, key=lambda each: each.steps)
    if len(projections) == 1 or first.steps <= 0:
        return first
    share = 1 / sum(first.steps / each.steps for each in projections)
    steps = round(float(f"{first.steps * share:.2g}"))
    return replace(first, steps=steps, seconds=first.seconds and first.seconds * share)
