"""The report in a terminal."""

from __future__ import annotations

from typing import TextIO

from .._report.model import Report
from .messages import printable


def render(report: Report, width: int = 80) -> str:
    """The report as plain text."""
    lines = []
    for finding in report.findings:
        lines.append(f"{finding.severity}[{finding.code}]: {finding.message}")
        lines.append(f"  {finding.file}:{finding.line}")
    lines.append(f"{report.verdict}: {report.reason}")
    return "".join(f"{printable(line)}\n" for line in lines)


def show(report: Report, stream: TextIO) -> None:
    """Print the report, in colour where `stream` takes it."""
    stream.write(render(report))
