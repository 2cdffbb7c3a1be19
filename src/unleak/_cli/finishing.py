"""What `run` and `report` do to a diagnosis before anyone sees it."""

from __future__ import annotations

from .._repair import suggest
from .._report.model import Report


def without_silenced(report: Report) -> Report:
    if not report.findings:
        return report
    from .._check import silence  # Slow to import, and a healthy run does not need it.

    return silence.apply(report)


def finished(report: Report) -> Report:
    """Without silenced findings, and with the edited lines of each fix that has some."""
    return suggest(without_silenced(report))
