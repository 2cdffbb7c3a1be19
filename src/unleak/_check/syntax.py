"""Small questions about syntax trees, for the walk and for the rules."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TypeVar

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Node = TypeVar("_Node", bound=ast.AST)


def last_name(node: ast.AST | None) -> str:
    """`b` for both `b` and `a.b`, and nothing for other nodes."""
    return getattr(node, "id", None) or getattr(node, "attr", "")


def uncalled(node: _Node) -> _Node | ast.expr:
    """`f` for both `f` and `f(x)`."""
    return node.func if isinstance(node, ast.Call) else node


def decorator_names(node: FunctionNode | ast.ClassDef) -> list[str]:
    return [last_name(uncalled(decorator)) for decorator in getattr(node, "decorator_list", ())]


def parameters(node: FunctionNode) -> list[ast.arg]:
    return [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]


def default_nodes(node: FunctionNode) -> dict[str, ast.expr]:
    spec = node.args
    positional = zip(reversed(spec.posonlyargs + spec.args), reversed(spec.defaults), strict=False)
    pairs = [*positional, *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]
    return {argument.arg: default for argument, default in pairs if default is not None}


def flatten(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements, with those under `if`, `try` and `with` in place of the block."""
    for statement in body:
        if isinstance(statement, ast.If):
            yield from flatten(statement.orelse + statement.body)
        elif isinstance(statement, (ast.Try, ast.With)):
            yield from flatten(statement.body)
        else:
            yield statement
