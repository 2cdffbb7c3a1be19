"""One finding in a terminal."""

from __future__ import annotations

from .._report.model import Content, Finding, Fix, Place, Projection
from .._report.words import duration, listing, plural, size
from .terminal_page import Page

SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold blue"}
_MOST_CONTENTS = 3


def add_headline(page: Page, finding: Finding, prefix: str = "") -> None:
    label = f"{prefix}{finding.severity}[{finding.code}]"
    page.heading(label, SEVERITY_STYLES[finding.severity], finding.message, "bold")
    if finding.file:
        line = f":{finding.line}" if finding.line else ""
        page.line(f"{finding.file}{line}{_inside(finding.function)}")
        if finding.line and finding.source:
            page.source(f"{finding.line} |", finding.source)


def add_finding(page: Page, finding: Finding) -> None:
    add_headline(page, finding)
    page.gap()
    growth = describe_growth(finding)
    page.rows("grows", [growth] if growth else [])
    if finding.bytes:
        device = "" if finding.device in (None, "cpu") else f" on {finding.device}"
        page.rows("so far" if growth else "size", [f"{size(finding.bytes)}{device}"])
    if growth and finding.loop:
        page.rows("loop", [f"{at(finding.loop)}{_inside(finding.loop.function)}"])
    page.rows("seen in", [listing(finding.processes, 8)] if finding.processes else [])
    chain = " > ".join(finding.held_by)
    page.rows("held by", [chain] if chain else [])
    page.rows(
        "also", (f"{h.holder} ({at(h.place)})" if h.place else h.holder for h in finding.also)
    )
    page.rows("contents", describe_contents(finding.contents, " a step" if growth else ""))
    page.rows("evidence", finding.evidence)
    if finding.fix:
        _add_fix(page, finding.fix, finding.file)
    page.gap()


def describe_growth(finding: Finding) -> str | None:
    storage, other = finding.bytes_per_step, finding.other_bytes_per_step
    rates = [
        size(storage) if storage else "",
        plural(finding.nodes_per_step, "graph node") if finding.nodes_per_step else "",
        f"{size(other)} outside tensors" if other else "",
        plural(finding.descriptors_per_step, "open file") if finding.descriptors_per_step else "",
    ]
    if not any(rates):
        return None
    text = f"{listing([rate for rate in rates if rate])} a step"
    return f"{text}; {_describe_projection(finding.projection)}" if finding.projection else text


def describe_contents(contents: list[Content], period: str = "") -> list[str]:
    """The first few, and every one whose size is explained."""
    texts, rest = [], []
    for position, content in enumerate(contents):
        if position >= _MOST_CONTENTS and not content.explanation:
            rest.append(content)
            continue
        text = f"{content.dtype}[{', '.join(map(str, content.shape))}]"
        text += "" if content.device == "cpu" else f" on {content.device}"
        text += f" from {at(content.origin)}" if content.origin else ""
        text += f" in {content.module}" if content.module else ""
        text += f", {size(content.bytes)}{period}"
        texts.append(f"{text}: {content.explanation}" if content.explanation else text)
    if rest:
        total = size(sum(content.bytes for content in rest))
        texts.append(f"and {plural(len(rest), 'more shape')}, {total}{period}")
    return texts


def at(place: Place) -> str:
    return f"{place.file}:{place.line}"


def _inside(function: str | None) -> str:
    return f" in {function}" if function and function != "<module>" else ""


def _describe_projection(projection: Projection) -> str:
    capacity = projection.capacity
    whole = size(capacity) if projection.unit == "bytes" else f"{capacity:,}"
    when = plural(projection.steps, "step")
    if projection.seconds is not None:
        when += f", about {duration(projection.seconds)}"
    return f"uses up {projection.resource} ({whole}) in {when}"


def _add_fix(page: Page, fix: Fix, file: str | None) -> None:
    page.rows("fix", [fix.summary])
    digits = max((len(str(edit.line)) for edit in fix.edits), default=0)
    for edit in fix.edits:
        if edit.file != file:
            file = edit.file
            page.rows("", [f"in {file}:"])
        gutter = f"{edit.line:>{digits}} {'+' if edit.kind == 'insert' else '|'}"
        for text in edit.text.splitlines():
            page.source(gutter, text, "green", page.margin(""))
            gutter = gutter[-1].rjust(len(gutter))
