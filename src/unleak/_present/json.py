"""The report as JSON."""

from __future__ import annotations

import json

from .._record.codec import encode
from .._report.model import Report

# Whole source files are for renderers. They would swamp the JSON, and publish the user's code.
LEFT_OUT = frozenset({"sources"})


def render(report: Report) -> str:
    fields = {key: value for key, value in encode(report).items() if key not in LEFT_OUT}
    return json.dumps({"format": report.format, **fields}, indent=2) + "\n"
