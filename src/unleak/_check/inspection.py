"""Checks one file. What comes out is plain data, so that files can be spread over processes."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from .._record.errors import UnleakError
from .._report.model import Finding
from .flow.entries import walks
from .flow.trace import FunctionKey
from .project import Project
from .rules.registry import FLOW_RULES, SYNTAX_RULES
from .source import Source

_GRAPH_LEAKS = ("carried-graph", "stored-graph")


@dataclass
class WalkResult:
    start: FunctionKey | None
    reached: set[FunctionKey]
    findings: list[Finding]


@dataclass
class Inspection:
    path: Path
    lines: int | None = None
    """None if the file could not be read."""
    results: list[WalkResult] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    is_program: bool = False


def inspect(project: Project, path: Path) -> Inspection:
    result = Inspection(path)
    try:
        source = project.read(path)
        result.lines = len(source.lines) if source.lines[-1] else len(source.lines) - 1
        result.problems += source.skipped
        _apply_rules(project, source, result)
    except UnleakError as error:
        result.problems.append(str(error))
    except RecursionError:
        result.problems.append("nested too deeply to follow to the end")
    except Exception as error:  # One odd file must not cost the report on all the others.
        result.problems.append(f"unleak failed on it, which is a bug in unleak: {error!r}")
    return result


def _apply_rules(project: Project, source: Source, result: Inspection) -> None:
    result.results.append(
        WalkResult(None, set(), [f for rule in SYNTAX_RULES for f in rule(source)])
    )
    result.is_program = "__main__" in source.text or bool(source.cells)
    for walk in walks(project, source):
        trace = walk.trace
        findings = _one_for_each_cause([f for rule in FLOW_RULES for f in rule(trace)])
        if trace.whole_program:
            result.is_program |= any(loop.computes for loop in trace.loops) or bool(findings)
            if not walk.complete:
                result.problems.append(
                    "it runs so much code that its deeper calls were not followed"
                )
        result.results.append(WalkResult(walk.start, trace.reached, findings))


def _one_for_each_cause(findings: list[Finding]) -> list[Finding]:
    """A loop that keeps its graphs already has no_grad as its fix."""
    leaking = [finding.loop for finding in findings if finding.code in _GRAPH_LEAKS]
    return [f for f in findings if f.code != "unused-graph" or f.loop not in leaking]
