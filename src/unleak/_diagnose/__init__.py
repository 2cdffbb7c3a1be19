"""Records in, report out. Pure: reads no file and no clock."""

from __future__ import annotations

from .._record.reader import Run
from .._report.model import Report


def diagnose(run: Run) -> Report:
    return Report("inconclusive", "The program never imported torch.", record=run.folder)
