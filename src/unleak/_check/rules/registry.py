"""The two kinds of rule: one reads a file's syntax tree, the other what a walk of it did."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..._report.model import Finding
from ..flow.trace import Trace
from ..source import Source

SyntaxRule = Callable[[Source], Iterator[Finding]]
FlowRule = Callable[[Trace], Iterator[Finding]]

SYNTAX_RULES: list[SyntaxRule] = []
FLOW_RULES: list[FlowRule] = []


def syntax_rule(rule: SyntaxRule) -> SyntaxRule:
    SYNTAX_RULES.append(rule)
    return rule


def flow_rule(rule: FlowRule) -> FlowRule:
    FLOW_RULES.append(rule)
    return rule
