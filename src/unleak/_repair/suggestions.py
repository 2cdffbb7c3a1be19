"""Spells out each finding's fix as lines of the user's source, without running anything."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from .._report.model import Edit, Finding, Report


def suggest(report: Report) -> Report:
    """The report with `Fix.edits` filled from the first remedy that fits. Never raises."""
    if not any(map(_lacks_edits, report.findings)):
        return report
    # Imported here because libcst takes half a second to load, and most reports need none of it.
    from .lines import line_edits
    from .options import Workbench

    bench = Workbench(report.findings, report.sources.get)

    def edits(finding: Finding) -> list[Edit]:
        # A report is worth more than its suggestion, whatever the source looks like.
        with contextlib.suppress(Exception):
            for option in bench.options(finding):
                if option.safe and (texts := bench.edited([option])):
                    changes = (line_edits(f, report.sources[f], new) for f, new in texts.items())
                    return [edit for file_edits in changes for edit in file_edits]
        return []

    findings = [
        replace(f, fix=replace(f.fix, edits=edits(f))) if f.fix and _lacks_edits(f) else f
        for f in report.findings
    ]
    return replace(report, findings=findings)


def _lacks_edits(finding: Finding) -> bool:
    return bool(finding.fix and finding.fix.remedies and not finding.fix.edits)
