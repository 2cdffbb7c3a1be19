"""Turns the suspects of one process into findings, each with its evidence."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

from ..._record.events import Crash
from ..._record.holder_events import Gain
from ..._record.paths import piece
from ..._report.model import Content, Finding, Fix, Growth, Holder
from ..._report.words import GIB, KIB, MIB, plural, size
from ..holdings import content_of, held_by
from ..process import Watched, located
from ..projection import project
from ..series import in_use, rise
from .advice import library_advice
from .cases import Case, cases_of
from .causes import Cause, cause_of
from .course import Course, caused_the_crash, course_of
from .groups import Group, grouped
from .limits import may_be_emptied, states_a_bound
from .stores import is_accumulation, line_to_change

SMALL_RATE = 16 * KIB
TOTAL_THAT_MATTERS = 256 * MIB
_WORTH_A_NOTE = 8 * MIB
# A finding is announced once it has lasted this many steps and seconds.
_CERTAIN_AFTER = (30, 2.0)


@dataclass
class Growths:
    findings: list[Finding] = field(default_factory=list)
    rising: list[Group] = field(default_factory=list)
    others: list[Group] = field(default_factory=list)
    """Those that grew and then stopped or fell."""
    in_libraries: list[Finding] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def find_growths(watched: Watched) -> Growths:
    courses = {case: course_of(case) for case in cases_of(watched)}
    if watched.is_worker and watched.share_of_run < 0.5:
        # The worker ends with its epoch, and takes what it has kept with it.
        courses = {c: Course.ONE_PHASE if k is Course.RISING else k for c, k in courses.items()}
    found = Growths()
    for course in Course:
        cases = [case for case, its in courses.items() if its is course]
        for group in grouped(_without_hidden_parts(cases)):
            if course is Course.RISING:
                found.rising.append(group)
                if finding := _rising(group):
                    found.findings.append(finding)
                    found.in_libraries += [finding] * group.lead.is_in_a_library
            elif course is not Course.UNPROVEN and group.kept >= MIB:
                found.others.append(group)
                _add_look_alike(found, group, course)
    return found


def _without_hidden_parts(cases: list[Case]) -> list[Case]:
    """What an opaque node has saved looks unreachable, but belongs to whoever keeps the node."""
    if not any("opaque" in case.traits and not case.is_cycle for case in cases):
        return cases
    return [case for case in cases if case.kind != "unreachable" or case.path[0].name != "native"]


def _rising(group: Group) -> Finding | None:
    cause, rate = cause_of(group), group.rate
    finding = _describe(group, cause)
    at_any_size = cause.at_any_size or (group.watched.at_any_size and rate.bytes >= 1)
    drags = group.has_graph or cause.code in ("pinned-storage", "kept-exception")
    if not drags and not cause.at_any_size and states_a_bound(group.lead):
        bound = group.lead.suspect.bound
        finding.code, finding.severity = "filling-buffer", "note"
        finding.message = f"{finding.holder} has a size limit, and is still filling"
        advice = "Nothing to change, if it fits in memory when full"
        full = f": about {size(group.lead.kept_at(bound))} at {bound:,} entries." if bound else "."
        finding.fix = Fix(advice + full)
    elif not at_any_size and rate.total < SMALL_RATE and group.kept < TOTAL_THAT_MATTERS:
        if rate.total < KIB:
            return None
        finding.severity = "note"
        if not group.lead.is_cycle:
            finding.code = "collected-results"
            finding.message = f"{finding.holder} collects results, too few to matter yet"
            finding.fix = Fix("Nothing to change, unless the run gets very much longer.")
    else:
        project(finding, group.watched, _seconds_per_step(group))
        finding.certain = _is_certain(group)
    return finding


def _add_look_alike(found: Growths, group: Group, course: Course) -> None:
    lead, kept = group.lead, size(group.kept)
    if course is Course.LEVELLED:
        when = f" at step {lead.trend.last_gain_step:,}" if lead.trend else ""
        found.remarks.append(f"{lead.holder} grew to {kept} and stopped{when}")
        return
    if group.kept < _WORTH_A_NOTE:
        return
    cause = cause_of(group)
    finding = _describe(group, cause)
    finding.severity, finding.code = "note", "rises-and-falls"
    finding.bytes_per_step = finding.nodes_per_step = finding.other_bytes_per_step = None
    finding.contents = contents_of(group, group.kept)
    finding.message = f"{finding.holder} rises to {kept} and falls again; that is not a leak"
    if course is Course.ONE_PHASE:
        finding.code = "collected-results"
        finding.message = f"{finding.holder} collected {kept} in one short part of the run"
    has_state = any(c.kind == "chain" and not is_accumulation(c) for c in group.cases)
    unspent = group.has_graph and "backpropagated" not in group.traits
    if unspent and not group.backward_sites:
        finding.code = "unused-graph"
        finding.message = f"{finding.holder} keeps {kept} of graphs that are never backpropagated"
    elif unspent and not has_state and course is Course.SAWTOOTH:
        finding.code = "many-graphs"
        finding.message = f"{finding.holder} keeps {kept} of graphs until one backward pass"
        finding.fix = Fix("Call backward on each loss as it comes. The gradients add up the same.")
    elif unspent or not group.has_graph:
        finding.fix = Fix("Nothing to change, as long as it fits in memory.")
    found.findings.append(finding)


def _describe(group: Group, cause: Cause) -> Finding:
    lead, rate, watched = group.lead, group.rate, group.watched
    finding = Finding(cause.code, "error", cause.message, holder=cause.holder or lead.holder)
    finding.bytes_per_step, finding.bytes = round(rate.bytes), group.kept
    finding.nodes_per_step = round(rate.nodes, 2) or None
    # Every tensor has a small Python object, which is not worth a word beside its storage.
    finding.other_bytes_per_step = round(rate.python) if rate.python * 20 > rate.bytes else None
    finding.descriptors_per_step = round(rate.shared, 2) or None
    finding.device = group.device
    finding.loop, finding.held_by = group.loop, _held_by(group)
    others = {case.holder: case for case in group.holders if case.holder != lead.holder}
    finding.also = [Holder(n, group.place_of(c)) for n, c in others.items() if not c.is_cycle]
    finding.contents = contents_of(group, rate.bytes)
    finding.evidence = _evidence(group)
    finding.fix = Fix(library_advice(group) or cause.fix, remedies=cause.remedies)
    finding.growth = _growth(group)
    if "figure" in group.traits and (counted := rise(watched.series(in_use))):
        # A figure's pixels are native memory, which only the counters see.
        finding.other_bytes_per_step = round(max(counted.rate - rate.bytes, rate.python))
        finding.bytes = max(group.kept, counted.total)
    if watched.is_worker:
        finding.message += " in a loader worker"
    return located(finding, group.place_of(lead))


def _held_by(group: Group) -> list[str]:
    lead = group.lead
    if lead.is_cycle:
        ring = held_by(lead.path)[1:]
        return ["no variable", lead.path[-1].type, *ring, "itself"] if ring else ["no variable"]
    words = held_by(lead.links)
    if lead.kind == "chain":
        steps = round(lead.kept / max(lead.per_unit.total, 1)) - 1
        steps = min(steps, group.watched.steps - 1)
        return [*words, "grad_fn", plural(max(steps, 1), "earlier step")]
    if lead.kind == "storage":
        return words
    count = max(lead.trend.size, lead.trend.highest_drop) if lead.trend else lead.latest.total_size
    inside = [piece(link) for path in lead.latest.items[:1] for link in path[1:]]
    if "exception" in lead.traits:
        inside = [".__traceback__", "the failed call's variables"]
    words += [plural(count, "entry", "entries"), *inside]
    return [*words, "grad_fn"] if group.has_graph else words


def contents_of(group: Group, total: float) -> list[Content]:
    found: list[Content] = []
    whole = sum(case.rate.bytes for case in group.cases)
    # The part of a graph that was walked is no sample of the whole.
    for case in [each for each in group.cases if not each.outgrew_the_census]:
        gain = max(reversed(case.gains), key=_share_with_an_origin)
        listed = sum(kept.bytes for kept in gain.contents)
        is_one_step = gain.traced_bytes and listed <= gain.traced_bytes
        base = (gain.traced_bytes if is_one_step else max(gain.total_bytes, listed)) or 1
        scale = total * case.rate.bytes / (whole or 1) / base
        found += [content_of(kept, group.watched, scale) for kept in gain.contents]
    found.sort(key=lambda each: (each.explanation is None, -each.bytes))
    return [each for each in found if each.bytes][:6]


def _share_with_an_origin(gain: Gain) -> float:
    known = sum(kept.bytes for kept in gain.contents if kept.origin)
    return round(known / max(sum(kept.bytes for kept in gain.contents), 1), 1)


def _evidence(group: Group) -> list[str]:
    lead, watched, trend = group.lead, group.watched, group.lead.trend
    steps = [f"{watched.censuses[gain.census].step:,}" for gain in lead.gains]
    said = [f"Measured at step {steps[0]}."]
    if len(steps) > 1:
        said = [f"Measured {len(steps)} times, from step {steps[0]} to step {steps[-1]}."]
    if trend and trend.gains > 1:
        fell = f"fell {plural(trend.drops, 'time')}" if trend.drops else "never shrank"
        if trend.drops == 1 and trend.last_drop_step > trend.last_gain_step:
            fell = "was freed only after that"
        said[0] += f" It grew up to step {trend.last_gain_step:,}, and {fell}."
    frame, seen = line_to_change(lead)
    if frame is None:
        said.append("The line at which it grows was not found.")
    elif not seen and len(lead.path) == 1:
        said.append("No store was seen; the line is the likeliest one in the source and the trace.")
    elif not seen:
        said.append("The line was read from the source; the store itself was not seen.")
    if lead.outgrew_the_census:
        said.append("The graph is too large to walk, so the rate is that of all memory in use.")
    if lead.latest.copies > 1:
        said.append(f"{plural(lead.latest.copies - 1, 'more holder')} like it, counted here too.")
    if (crash := watched.log.last(Crash)) and any(map(caused_the_crash, group.cases)):
        where = f" at {watched.sources.label(crash.stack[-1])}" if crash.stack else ""
        why = "whose weights have changed" if crash.kind == "inplace" else "which is already freed"
        said.append(
            f"This caused the error{where}: backward went on into the last step's graph, {why}. "
            "retain_graph=True is not the cure; it keeps every old graph."
        )
    elif group.has_graph and any(site.retains_graph for site in group.backward_sites):
        said.append("retain_graph=True keeps each graph's activations after backward.")
    return said


def _growth(group: Group) -> Growth | None:
    lead = group.lead
    share = group.kept / max(lead.kept, 1)
    points = [
        (each.step, 0 if each.gone else lead.kept_at(each.size, each.drops)) for each in lead.trends
    ]
    if not points:
        seen = ((group.watched.censuses[gain.census].step, gain.total_bytes) for gain in lead.gains)
        points = [*seen, (group.watched.steps, lead.kept)]
    points = [next(same) for _, same in itertools.groupby(points, key=lambda point: point[0])]
    if len(points) < 2:
        return None
    label = group.watched.label or "main"
    return Growth(label, [step for step, _ in points], [round(v * share) for _, v in points])


def _seconds_per_step(group: Group) -> float | None:
    """By the clock, so that time spent in other loops counts."""
    trend, watched = group.lead.trend, group.watched
    if trend and trend.turns_growing and watched.step_seconds:
        steps = max(trend.last_gain_step - trend.since_step, trend.turns_growing)
        return watched.step_seconds * steps / trend.turns_growing * group.turns_per_step
    return watched.step_seconds


def _is_certain(group: Group) -> bool:
    """Where the code empties the holder somewhere, its growth may yet end with the epoch."""
    steps, seconds = _CERTAIN_AFTER
    watched, start = group.watched, group.lead.first_step
    if watched.steps - start < steps or watched.seconds_since(start) < seconds:
        return False
    return group.kept >= GIB or not (may_be_emptied(group.lead) or watched.is_worker)
