"""Compares what two runs printed."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .gradients import Comparison

_NUMBER = re.compile(r"[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?")
# How a tensor prints says whether it has a graph, which is what a repair is meant to change.
_GRAPH = re.compile(r",\s*(?:grad_fn=<[^>]*>|requires_grad=True)")
_TENSOR = re.compile(r"tensor\(([^(),]*)[^()]*\)")
_UNIT = r"(?:[kmgt]i?b|bytes|[mnµu]?s|secs?|seconds?|mins?|minutes?|\w+/s(?:ec)?|s/\w+)"
_LABEL = (
    r"(?:time|took|elapsed|eta|speed|throughput|mem|memory|rss|ram|allocated|reserved|peak|pid)"
)
# Figures for time and memory, which a repair may change and two runs may share by chance.
_COSTS = re.compile(
    rf"[\d.,]+\s*{_UNIT}\b|\d+(?::\d\d)+(?:[.,]\d+)?|\b0x[0-9a-f]+"
    rf"|(?<![a-z]){_LABEL}(?![a-z])[^\d\n]{{0,20}}[\d.,]+",
    re.IGNORECASE,
)
_BAR = re.compile(r"\d+%\||━|it/s|s/it")


def compare_output(
    before: Sequence[str],
    after: Sequence[str],
    again: Sequence[str] | None,
    *,
    rounding: bool,
    whole: bool,
    repeatable: bool = False,
) -> Comparison:
    """Lines that a second unedited run, `again`, prints differently are left out.

    `repeatable` says that the program's arithmetic is known to be free of noise.
    """
    old, new = _results(before), _results(after)
    twin = old if again is None else _results(again)
    if len(twin) != len(old):
        return Comparison(True, "the printed output varies too much from run to run to compare")
    if old != new and sorted(old) == sorted(new):  # Processes take turns by chance.
        new = old
    if whole and len(old) != len(new):
        return Comparison(False, f"it prints {len(new):,} lines in place of {len(old):,}")
    varying = rounded = False
    for was, now, repeated in zip(old, new, twin, strict=False):
        if was == now:
            continue
        if was != repeated:
            varying = True
        elif rounding and _close(was, now):
            rounded = True
        else:
            text = f"it prints `{now[:80]}` in place of `{was[:80]}`"
            # As when `.item()` turns a tensor into a float, which prints and sums differently.
            is_respelled = _close(_TENSOR.sub(r"\1", was), now)
            return Comparison(False, text, may_be_noise=not (is_respelled and repeatable))
    if not old:
        return Comparison(True, "nothing was printed to compare")
    if varying:
        return Comparison(True, "the printed output differs only where two unedited runs do")
    text = f"the printed output is the same{' but for rounding' * rounded}"
    return Comparison(True, text, rounds_output=rounded)


def _results(lines: Sequence[str]) -> list[str]:
    text = _GRAPH.sub("", "\n".join(line for line in lines if not _BAR.search(line)))
    return [" ".join(_COSTS.sub("…", line[:2000]).split()) for line in text.split("\n") if line]


def _close(one: str, other: str) -> bool:
    if _NUMBER.sub("", one) != _NUMBER.sub("", other):
        return False
    for a, b in zip(_NUMBER.findall(one), _NUMBER.findall(other), strict=False):
        decimals = len(a.partition(".")[2])
        last_digit = 1.5 * 10.0**-decimals if decimals and "e" not in a else 0
        if abs(float(a) - float(b)) > max(last_digit, 1e-3 * abs(float(a))):
            return False
    return True
