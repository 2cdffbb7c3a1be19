"""What the API hands back: the report's own data, which here also knows how to print itself."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from .._report import model


class _Printed:
    """A prompt and a debugger show `repr`, so that too is the text for people."""

    def __repr__(self) -> str:
        from . import rendering

        return rendering.text(self)

    def _repr_html_(self) -> str:
        from . import rendering

        return rendering.html(self)


class Finding(_Printed, model.Finding):
    """One cause. Its attributes are the keys of a finding in the JSON report."""


class Report(_Printed, model.Report):
    """The answer. Its attributes are the keys of the JSON report."""

    def to_json(self) -> str:
        """The text that `unleak run --json` writes."""
        from .._present import json

        return json.render(self)


class Holders(_Printed, list[model.Holding]):
    """Largest first. Each has the keys of an entry of the JSON report's `holdings`."""

    _is_partial = False

    def _repr_pretty_(self, printer: object, cycle: bool) -> None:
        """IPython would otherwise print this as any other list."""
        printer.text(repr(self))  # type: ignore[attr-defined]


@dataclass(repr=False)
class Why(_Printed):
    tensor: str
    """Such as "float32[64, 128]"."""
    device: str
    holders: list[model.Holding]
    """Every variable, attribute and entry that keeps its storage alive."""
    bytes: int
    """Its whole storage, however little of that it shows."""
    nodes: int
    graph_bytes: int
    """What its graph has saved, less what variables hold anyway, such as parameters."""
    contents: list[model.Content] = field(default_factory=list)
    """The largest kinds of tensor in `graph_bytes`."""
    notes: list[str] = field(default_factory=list)


def published(report: model.Report) -> Report:
    findings: list[model.Finding] = [Finding(**vars(each)) for each in report.findings]
    return Report(**vars(replace(report, findings=findings)))
