"""What `unleak fix` prints: the diff, and the proof or the reasons that there is none."""

from __future__ import annotations

from collections.abc import Iterator

from .._report.model import Report
from .._report.words import plural, size
from .lines import unified_diff
from .search import Outcome
from .trial import Trial

_TRUNCATED = (
    "Detaching a carried state changes the gradients: each step now backpropagates through its "
    "own inputs only. This is truncated backpropagation, the usual way to train on a long sequence."
)
_REREAD = (
    "The loader is now read again on every pass. If it shuffles or augments, later passes get "
    "new batches, where itertools.cycle replayed the first ones."
)

Row = tuple[str, str]


def diff(outcome: Outcome) -> list[str]:
    return [
        line
        for source, text in outcome.texts.items()
        for line in unified_diff(source.name, source.text, text)
    ]


def cured(outcome: Outcome) -> list[str]:
    findings = [option.finding for step in outcome.accepted for option in step.options]
    return [f"fixed[{finding.code}]: {finding.message}" for finding in findings]


def measures(outcome: Outcome) -> list[tuple[str, str, str]]:
    """A label, the value before and the value after."""
    runs = (outcome.before, outcome.after)
    table = {
        "growth": [_growth(run.report) for run in runs],
        "peak": [size(run.report.peak.bytes) for run in runs],
        "step time": [_time(run.report.step_seconds) for run in runs],
    }
    if outcome.before.error:
        table["ending"] = [_ending(run) for run in runs]
    return [(label, before, after) for label, (before, after) in table.items()]


def remarks(outcome: Outcome) -> Iterator[Row]:
    for text in dict.fromkeys(step.results for step in outcome.accepted):
        yield "results", text
    remedies = [option.remedy for step in outcome.accepted for option in step.options]
    actions = {change.action for remedy in remedies for change in remedy.changes}
    if any(remedy.changes_gradients for remedy in remedies):
        yield "note", _TRUNCATED
    if "reiterate-loader" in actions:
        yield "note", _REREAD
    if outcome.after.cut_short:
        yield "note", "The proof covers only the steps that --steps allowed."


def rejections(outcome: Outcome) -> Iterator[Row]:
    for rejected in outcome.rejected:
        for position, edit in enumerate(rejected.edits[:4]):
            yield "" if position else "tried", f"{edit.file}:{edit.line} | {edit.text}"
        yield "", f"Rejected: {rejected.reason}."


def _growth(report: Report) -> str:
    leaks = [finding for finding in report.findings if finding.severity == "error"]
    stored = sum((f.bytes_per_step or 0) + (f.other_bytes_per_step or 0) for f in leaks)
    nodes = sum(finding.nodes_per_step or 0 for finding in leaks)
    descriptors = sum(finding.descriptors_per_step or 0 for finding in leaks)
    parts = [
        size(stored) if stored else "",
        plural(nodes, "graph node") if nodes else "",
        plural(descriptors, "open file") if descriptors else "",
    ]
    if any(parts):
        return f"{' and '.join(filter(None, parts))} a step"
    return "no leak" if report.verdict == "no-leak" else "not measured"


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "not measured"
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _ending(run: Trial) -> str:
    return f"{'failed' if run.error else 'ran clean'} after {plural(run.report.steps, 'step')}"
