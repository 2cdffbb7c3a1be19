"""Totals blocks by the line that made them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .._report.model import Content, Finding, Place
from .._report.words import plural
from .history import Block

LINES_SHOWN = 8


@dataclass
class Line:
    place: Place | None
    bytes: int = 0
    count: int = 0
    largest: int = 0


def line_key(place: Place | None) -> tuple[str, int] | None:
    return (place.file, place.line) if place else None


def by_line(blocks: Iterable[Block]) -> list[Line]:
    """Largest first. Blocks with no Python frames share one entry that has no place."""
    lines: dict[object, Line] = {}
    for block in blocks:
        place = block.stack.place if block.stack else None
        line = lines.setdefault(line_key(place), Line(place))
        line.bytes += block.size
        line.count += 1
        line.largest = max(line.largest, block.size)
    return sorted(lines.values(), key=lambda line: -line.bytes)


def content(line: Line, device: str, byte_count: int) -> Content:
    # The allocator knows sizes, not dtypes or shapes.
    origin = "" if line.place else ", made in backward or before recording began"
    explanation = plural(line.count, "block") + origin
    return Content("bytes", [line.largest], byte_count, device, line.place, explanation=explanation)


def locate(finding: Finding, place: Place | None) -> Finding:
    if place:
        finding.file, finding.line, finding.function = place.file, place.line, place.function
    return finding
