"""Decides which suspects of one process are leaks, which are notes, and which go unmentioned."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._report.model import Finding, Fix
from ..._report.words import GIB, KIB, MIB, size
from ..process import Watched
from ..projection import project
from .cases import Case, cases_of
from .causes import cause_of
from .course import Course, course_of
from .details import contents_of, describe
from .groups import Group, grouped
from .limits import may_be_emptied, states_a_bound
from .stores import is_accumulation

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
    finding = describe(group, cause)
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
    finding = describe(group, cause)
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
