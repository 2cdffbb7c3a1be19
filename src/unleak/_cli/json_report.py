"""Reads a JSON report back, for `unleak report`."""

from __future__ import annotations

import json
from pathlib import Path

from .._record.codec import decode
from .._record.errors import UnleakError
from .._record.writer import SUFFIX
from .._report.model import FORMAT, Report
from .._report.words import MIB, size

LARGEST_FILE = 64 * MIB
# JSON as editors and shells save it: with a byte-order mark, or as UTF-16.
_BEFORE_JSON = b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n"


def read_json_report(path: Path) -> Report | None:
    """None if `path` is something else, such as a record or a snapshot."""
    try:
        if path.suffix == SUFFIX or not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(1024)
            if path.suffix.lower() != ".json" and not start.lstrip(_BEFORE_JSON).startswith(b"{"):
                return None
            if path.stat().st_size > LARGEST_FILE:
                raise UnleakError(f"{path} is over {size(LARGEST_FILE)}, too large for a report")
            return _report(json.loads(start + file.read()), path)
    except OSError as error:
        raise UnleakError(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise UnleakError(f"{path} is cut off or is not JSON (line {error.lineno})") from None
    except (ValueError, RecursionError) as error:
        raise UnleakError(f"{path} is not an unleak JSON report: {error}") from None


def _report(content: object, path: Path) -> Report:
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int:
        raise ValueError("it has no 'format'")
    if version > FORMAT:
        raise UnleakError(
            f"{path} has report format {version}, and this unleak reads up to {FORMAT}: "
            "upgrade unleak"
        )
    report = decode(Report, content)
    growths = [finding.growth for finding in report.findings if finding.growth]
    if any(len(growth.steps) != len(growth.bytes) for growth in growths) or any(
        not len(line.steps) == len(line.low) == len(line.high) for line in report.timelines
    ):
        raise ValueError("a series has more steps than values, or fewer")
    return report
