"""Compares the losses and gradients of two runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from .._report.words import plural
from .harness.protocol import Gradient, Pass

Leeway = Literal["none", "rounding", "later steps"]
"""What an edit may change: nothing, the order of its arithmetic, or all after the first step."""
Passes = dict[str, list[Pass]]

_ROUNDING = 1e-4
_MOST_DRIFT = 0.05
_NOISE_MARGIN = 10
# Above this, noise could hide a lost gradient, and only the graph's shape still proves anything.
_LOUD = 1e-3


@dataclass
class Comparison:
    same: bool
    text: str
    """What was found, to follow "the results" or to stand as the reason for a refusal."""


def compare_passes(
    before: Passes, after: Passes, again: Passes | None, leeway: Leeway, *, whole: bool
) -> Comparison:
    """`again` is a second unedited run. Unless `whole`, the runs may end at different points."""
    # A program may stop early on its loss, or by the clock.
    same_length = whole and leeway != "later steps" and _counts(again or before) == _counts(before)
    if before.keys() - after.keys() or (same_length and _counts(before) != _counts(after)):
        return Comparison(False, "it runs a different number of backward passes")
    largest, noisiest, count, first_change = 0.0, 0.0, 0, None
    for process, reference in before.items():
        pairs = list(zip(reference, after[process], strict=False))
        repeat = (again or {}).get(process, [])
        gaps = [_gap(*pair) for pair in pairs]
        noise = _noise(reference, repeat, len(pairs))
        if leeway == "later steps":
            changed = next(
                (n for n, gap in enumerate(gaps) if gap > _NOISE_MARGIN * noise[n]), None
            )
            first_change = first_change or changed
            if _most_gradients(after[process]) < _most_gradients(reference):
                return Comparison(False, "a parameter no longer gets any gradient")
            if None in pairs[-1][1].losses and None not in pairs[-1][0].losses:
                return Comparison(False, "the loss stops being a finite number")
            pairs = pairs[:1]
        if fault := next(_faults(pairs, repeat, gaps, noise, leeway), None):
            return Comparison(False, fault)
        largest = max([largest, *gaps[: len(pairs)]])
        noisiest = max([noisiest, *noise[: len(pairs)]])
        count += len(pairs)
    if first_change:
        passes = "backward pass" if first_change == 1 else f"{first_change:,} backward passes"
        return Comparison(True, f"losses and gradients agree in the first {passes}, then differ")
    if leeway == "later steps":
        count = sum(min(len(before[process]), len(after[process])) for process in before)
    return Comparison(True, _agreement(count, largest, noisiest))


def _agreement(count: int, largest: float, noise: float) -> str:
    passes = plural(count, "backward pass", "backward passes")
    if not count:
        return "no backward pass to compare"
    if not largest:
        return f"losses and gradients are identical in {passes}"
    if noise > _LOUD:
        return (
            f"the graphs have the same shape in {passes}; the values differ, "
            "as they do between two unedited runs"
        )
    cause = "the noise between two unedited runs" if noise else "rounding"
    return f"losses and gradients agree in {passes}, within {cause} (at most {largest:.0e} apart)"


def _faults(
    pairs: Sequence[tuple[Pass, Pass]],
    repeat: Sequence[Pass],
    gaps: Sequence[float],
    noise: Sequence[float],
    leeway: Leeway,
) -> Iterator[str]:
    graphs_compared = False
    for index, (old, new) in enumerate(pairs):
        where = f"in backward pass {old.number + 1:,}"
        twin = repeat[index] if index < len(repeat) else old
        lost = len(old.gradients) - len(new.gradients)
        if new.sampled and lost > 0 and len(old.gradients) == len(twin.gradients):
            yield f"it cuts the gradient of {plural(lost, 'tensor')} {where}"
        if noise[index] > _LOUD and old.nodes and new.nodes and old.nodes == twin.nodes:
            graphs_compared = True
            if new.nodes != old.nodes:
                yield f"it changes the graph that is backpropagated {where}"
        # Training amplifies a rounding error, so the allowance widens.
        drift = min(_ROUNDING * (1 + index) ** 2, _MOST_DRIFT) if leeway == "rounding" else 0
        if gaps[index] > max(drift, _NOISE_MARGIN * noise[index]):
            what = "loss" if _loss_gap(old, new) >= gaps[index] else "gradients"
            yield f"it changes the {what} {where}"
    if noise[0] > _LOUD and not graphs_compared:
        yield "two unedited runs differ too much for a proof: seed the program with a constant"


def _counts(passes: Passes) -> dict[str, int]:
    return {process: len(entries) for process, entries in passes.items()}


def _most_gradients(passes: Sequence[Pass]) -> int:
    return max(len(entry.gradients) for entry in passes)


def _noise(reference: Sequence[Pass], repeat: Sequence[Pass], length: int) -> list[float]:
    """For each pass, the largest gap between two unedited runs up to a little after it."""
    so_far = list(accumulate((_gap(*pair) for pair in zip(reference, repeat, strict=False)), max))
    return [so_far[min(2 * n + 4, len(so_far) - 1)] if so_far else 0.0 for n in range(length)]


def _gap(one: Pass, other: Pass) -> float:
    """The largest relative difference, from 0 to 2."""
    gap = _loss_gap(one, other)
    if not (one.sampled and other.sampled):
        return gap
    if len(one.gradients) != len(other.gradients):
        return 2.0
    # A gradient that is zero but for rounding is measured against the others, not itself.
    floor = 1e-3 * max((gradient.norm or 0 for gradient in one.gradients), default=0)
    for measure in ("norm", "total"):
        for a, b in zip(_ranked(one, measure), _ranked(other, measure), strict=True):
            scale = max(a.norm or 0, b.norm or 0, floor)
            gap = max(gap, _apart(getattr(a, measure), getattr(b, measure), scale))
    return gap


def _ranked(entry: Pass, measure: str) -> list[Gradient]:
    """Tensors have no names here, so those of one shape are paired by size."""
    return sorted(entry.gradients, key=lambda each: (each.shape, getattr(each, measure) or 0))


def _loss_gap(one: Pass, other: Pass) -> float:
    if len(one.losses) != len(other.losses):
        return 2.0
    pairs = zip(one.losses, other.losses, strict=True)
    return max((_apart(a, b, max(abs(a or 0), abs(b or 0))) for a, b in pairs), default=0.0)


def _apart(one: float | None, other: float | None, scale: float) -> float:
    if one == other:
        return 0.0
    if one is None or other is None:
        return 2.0
    return min(abs(one - other) / (scale or math.ulp(0)), 2.0)
