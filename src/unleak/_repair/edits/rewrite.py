"""Edits as data, so that those of several repairs can be made in one pass over a file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from .tree import Tree


@dataclass(frozen=True)
class Replace:
    node: cst.CSTNode
    purpose: str
    """Two repairs that ask the same of one node make one edit."""
    make: Callable[[Any], cst.CSTNode] = field(compare=False)


@dataclass(frozen=True)
class Insert:
    node: cst.BaseStatement
    code: str
    after: bool = False


@dataclass(frozen=True)
class Wrap:
    node: cst.BaseStatement
    context: str


@dataclass(frozen=True)
class Remove:
    node: cst.BaseStatement


Rewrite = Replace | Insert | Wrap | Remove


def rewritten(tree: Tree, rewrites: Iterable[Rewrite]) -> str:
    return tree.module.visit(_Rewriter(tree, rewrites)).code


class _Rewriter(cst.CSTTransformer):
    def __init__(self, tree: Tree, rewrites: Iterable[Rewrite]) -> None:
        self._tree = tree
        self._rewrites: dict[cst.CSTNode, list[Rewrite]] = defaultdict(list)
        for rewrite in dict.fromkeys(rewrites):
            self._rewrites[rewrite.node].append(rewrite)
        self._new_blocks: dict[cst.CSTNode, str] = {}
        self._removed: set[cst.CSTNode] = set()

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(updated_node, (cst.IndentedBlock, cst.Module)):
            return self._without_removed(updated_node, self._joined(updated_node.body))
        rewrites = self._rewrites.get(original_node, [])
        for rewrite in rewrites:
            if isinstance(rewrite, Replace):
                updated_node = rewrite.make(updated_node)
        if not rewrites or not isinstance(updated_node, cst.BaseStatement):
            return updated_node
        return cst.FlattenSentinel(self._statements(updated_node, rewrites))

    def _statements(self, statement: Any, rewrites: list[Rewrite]) -> list[cst.BaseStatement]:
        if wrap := next((rewrite for rewrite in rewrites if isinstance(rewrite, Wrap)), None):
            statement = self._wrapped(statement, wrap)
        before: list[Any] = []
        after: list[Any] = []
        for insert in (rewrite for rewrite in rewrites if isinstance(rewrite, Insert)):
            (after if insert.after else before).append(cst.parse_statement(insert.code))
        if before:
            # Blank lines go on separating the paragraph. A comment stays with its statement.
            lines = statement.leading_lines
            blank = max((n for n, line in enumerate(lines, 1) if not line.comment), default=0)
            before[0] = before[0].with_changes(leading_lines=lines[:blank])
            statement = statement.with_changes(leading_lines=lines[blank:])
        if any(isinstance(rewrite, Remove) for rewrite in rewrites):
            self._removed.add(statement)
        return [*before, statement, *after]

    def _wrapped(self, statement: Any, wrap: Wrap) -> cst.With:
        indent = getattr(self._tree.parent(wrap.node), "indent", None)
        block = cst.With(
            [cst.WithItem(cst.parse_expression(wrap.context))],
            cst.IndentedBlock([statement.with_changes(leading_lines=[])], indent=indent),
            leading_lines=statement.leading_lines,
        )
        self._new_blocks[block] = wrap.context
        return block

    def _without_removed(self, block: Any, body: Sequence[Any]) -> Any:
        """The comments of a removed statement pass to the next one."""
        kept: list[Any] = []
        comments: list[cst.EmptyLine] = []
        for statement in body:
            comments += statement.leading_lines
            if statement not in self._removed:
                kept.append(statement.with_changes(leading_lines=comments))
                comments = []
            elif comment := statement.trailing_whitespace.comment:
                comments.append(cst.EmptyLine(comment=comment))
        return block.with_changes(body=kept, footer=[*comments, *block.footer])

    def _joined(self, body: Sequence[Any]) -> list[Any]:
        """Neighbours that were each given the same `with` share one."""
        joined: list[Any] = []
        last_context = None
        for statement in body:
            context = self._new_blocks.get(statement)
            if context and context == last_context:
                inner = statement.body.body[0].with_changes(leading_lines=statement.leading_lines)
                block = joined[-1].body
                joined[-1] = joined[-1].with_deep_changes(block, body=[*block.body, inner])
            else:
                joined.append(statement)
            last_context = context
        return joined
