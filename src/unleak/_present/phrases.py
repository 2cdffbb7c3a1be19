"""The sentences that the HTML and Markdown reports share."""

from __future__ import annotations

from .._report.model import Content, Projection, Report
from .._report.words import duration, plural, size


def headline(report: Report) -> str:
    if report.kind == "check":
        return f"{plural(len(report.findings), 'finding')} in the source"
    if report.verdict == "leak":
        return "Memory leaks"
    severities = {finding.severity for finding in report.findings}
    if errors := {finding.code for finding in report.findings if finding.severity == "error"}:
        ran_out = errors & {"out-of-memory", "memory-limit"}
        return "Memory ran out" if ran_out else "The run hit an error"
    if report.verdict == "inconclusive":
        return "Can't tell whether it leaks"
    return "No leak, but something to fix" if "warning" in severities else "No leak"


def exhaustion(projection: Projection) -> str:
    capacity = (
        f"{projection.capacity:,}" if projection.unit != "bytes" else size(projection.capacity)
    )
    time = f", or about {duration(projection.seconds)}" if projection.seconds else ""
    return (
        f"At this rate it uses up {projection.resource} ({capacity}) in "
        f"{plural(projection.steps, 'step')}{time}."
    )


def tensor(content: Content) -> str:
    return f"{content.dtype}[{', '.join(map(str, content.shape))}]"


def where(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else file or ""
