"""Judges an edited run against the run before it."""

from __future__ import annotations

from collections.abc import Sequence

from .._record.events import NODE_BYTES
from .._report.model import Finding, Remedy, Report
from .._report.words import size
from .gradients import Comparison, Leeway, compare_passes
from .output import compare_output
from .trial import Trial


def leeway_of(remedy: Remedy) -> Leeway:
    actions = {change.action for change in remedy.changes}
    # A loader that is read again shuffles again, where `cycle` replayed its first pass.
    if remedy.changes_gradients or "reiterate-loader" in actions:
        return "later steps"
    # Without gradients, some layers switch to a fused kernel.
    return "rounding" if actions & {"collect-and-stack", "no-grad"} else "none"


def growth(report: Report) -> float:
    """Bytes gained each step by all leaks, graph nodes included."""
    return sum(
        (finding.bytes_per_step or 0)
        + (finding.other_bytes_per_step or 0)
        + (finding.nodes_per_step or 0) * NODE_BYTES
        for finding in report.findings
        if finding.severity == "error"
    )


def complaints(report: Report) -> list[Finding]:
    return [finding for finding in report.findings if finding.severity != "note"]


def breakage(before: Trial, after: Trial) -> str | None:
    """Why the edited run cannot count at all."""
    if after.error:
        return f"the edited program failed: {after.error}"
    if after.status != (0 if before.error else before.status):
        return f"the edited program exits with status {after.status}"
    if blind := before.blind or after.blind:
        return f"its gradients could not be compared ({blind})"
    if after.report.verdict == "inconclusive" and not before.error:
        return f"the edited run was inconclusive: {after.report.reason.rstrip('.')}"
    return None


def persists(finding: Finding, after: Report) -> bool:
    """An edit moves lines, so a finding is known again by its holder or by its line's text."""
    return any(
        other.code == finding.code
        and other.file == finding.file
        and (
            (other.function, other.holder) == (finding.function, finding.holder)
            or (other.source is not None and other.source == finding.source)
        )
        for other in complaints(after)
    )


def harm(before: Trial, after: Trial, cured: Sequence[Finding]) -> str | None:
    """What got worse, although the findings are gone."""
    old, new = before.report, after.report
    untrained = [
        sum(finding.code == "untrained-parameter" for finding in report.findings)
        for report in (old, new)
    ]
    if before.error:  # It went further than ever, and may well meet new trouble there.
        return None
    if untrained[1] > untrained[0]:
        return "it leaves a parameter untrained"
    allowed = growth(old) * (1 if any(f.severity == "error" for f in cured) else 1.25)
    if growth(new) > allowed or (growth(new) == allowed > 0):
        return f"memory still grows by {size(growth(new))} a step"
    return None


def same_results(before: Trial, after: Trial, again: Trial | None, leeway: Leeway) -> Comparison:
    whole = not (before.error or before.cut_short)
    passes = compare_passes(
        before.passes, after.passes, again.passes if again else None, leeway, whole=whole
    )
    if not passes.same:
        return passes
    if before.error:
        return Comparison(True, f"up to the failure, {passes.text}")
    printed = compare_output(
        before.output,
        after.output,
        again.output if again else None,
        rounding=leeway != "none",
        whole=whole,
    )
    # With no backward pass, the printed output is all the evidence there is.
    if leeway == "later steps" and before.passes and not printed.same:
        return passes
    return Comparison(True, f"{passes.text}; {printed.text}") if printed.same else printed
