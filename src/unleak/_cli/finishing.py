"""What `run` and `report` do to a diagnosis before anyone sees it."""

from __future__ import annotations

from .._report.model import Report


def without_silenced(report: Report) -> Report:
    if not report.findings:
        return report
    from .._check import silence

    return silence.apply(report)


def finished(report: Report) -> Report:
    """Without silenced findings, and with the edited lines of each fix that has some."""
    report = without_silenced(report)
    if not any(finding.fix and finding.fix.remedies for finding in report.findings):
        return report
    from .._repair import suggest

    return suggest(report)
