"""The highest point of a process's memory, and what it was made of."""

from __future__ import annotations

from collections import Counter

from ..._record.trace_events import TracedPeak
from ..._report.model import Category, Peak, PeakPart
from ..._report.words import MIB
from ..leaks.findings import Growths
from ..process import Watched

_MOST_PARTS = 200
_CLOSE_ENOUGH = 0.05
_RESIDENT_NOISE = 64 * MIB


def highest_traced(watched: Watched) -> TracedPeak | None:
    """On the busiest device. An accelerator counts before the host: it is what runs out."""
    peaks = watched.log.all(TracedPeak)
    on_devices = [each for each in peaks if each.device != "cpu"]
    return max(on_devices or peaks, key=lambda each: each.bytes, default=None)


def peak_of(watched: Watched, growths: Growths) -> Peak:
    traced = highest_traced(watched)
    if traced is None:
        return Peak()
    peak = Peak(traced.bytes, traced.device, watched.label or None, traced.step + 1)
    peak.place = watched.sources.innermost(traced.stack)
    parts: dict[tuple[object, ...], PeakPart] = {}
    for part in traced.parts:
        place = watched.sources.innermost(part.stack)
        key = (part.category, part.module, place and (place.file, place.line))
        total = parts.setdefault(key, PeakPart(part.category, 0, 0, part.module, place))
        total.bytes += part.bytes
        total.count += part.count
    peak.parts = list(parts.values())
    untraced, category = _untraced(watched, growths, traced)
    if untraced > _CLOSE_ENOUGH * traced.bytes:
        peak.bytes, peak.estimated, peak.step, peak.place = peak.bytes + untraced, True, None, None
        peak.parts.append(PeakPart(category, untraced, 0))
    categories: Counter[str] = Counter()
    for each in peak.parts:
        categories[each.category] += each.bytes
    peak.categories = dict(categories.most_common())
    peak.parts = sorted(peak.parts, key=lambda each: -each.bytes)[:_MOST_PARTS]
    return peak


def _untraced(watched: Watched, growths: Growths, traced: TracedPeak) -> tuple[int, Category]:
    """How far memory rose above the highest traced moment, and what that mostly was."""
    if traced.device != "cpu":
        counted = watched.series(
            lambda s: s.devices[traced.device].peak if traced.device in s.devices else None
        )
        return max((value for _, value in counted), default=0) - traced.bytes, "other"
    peaks = [each for each in watched.log.all(TracedPeak) if each.device == "cpu"]
    groups = [each for each in (*growths.rising, *growths.others) if each.rate.bytes]
    if groups:
        kept = sum(each.kept * each.rate.bytes / each.rate.total for each in groups)
        already = sum(
            each.rate.bytes * max(peaks[0].step - each.lead.first_step + 1, 0) for each in groups
        )
        with_graphs = any(each.has_graph for each in groups)
        return round(
            peaks[0].bytes + kept - already - traced.bytes
        ), "activations" if with_graphs else "other"
    resident = watched.series(lambda sample: sample.resident)
    high_water = max((each.resident_peak or 0 for each in watched.samples), default=0)
    traced_high_water = max(each.resident_peak or 0 for each in peaks)
    # A spike between traces shows only in the high-water mark, above all that was ever sampled.
    spike = high_water - max([traced_high_water, *(value for _, value in resident)])
    return (spike if spike > _RESIDENT_NOISE else 0), "temporaries"
