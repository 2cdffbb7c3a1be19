"""Where walks begin: the top of each file, then each function that no walk has reached."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..project import Project
from ..source import Source
from . import calls, drivers, expressions, graph, statements
from .machine import Call, Language, Machine
from .members import instance_member
from .names import flatten, lazy_scope, own
from .trace import FunctionKey, Trace
from .values import Class, Const, Scope, Value

_LANGUAGE = Language(expressions.HANDLERS, statements.HANDLERS, calls.call_value, statements.assign)
_PROGRAM_FUEL = 60_000
_FUNCTION_FUEL = 1_500
_RELEVANT_FILE = re.compile(r"torch|lightning|transformers|pyplot|\.backward\(")
# A function with none of these cannot be the start of a finding, so it is not walked on its own.
_RELEVANT_FUNCTION = re.compile(
    r"^\s*(?:async )?(?:for|while)\b|\bfor\b.*(?:loader|batches)|register_hook|cycle\(|detach_\("
    r"|\.eval\(|\.data\[0\]|= ?(?:\[\]|\{\})\s*[,)]|@(?:functools\.)?(?:lru_)?cache",
    re.M,
)
_KEEPS_STATE = re.compile(
    r"self\.\w[^=\n]*[^=!<>\n]=(?!=)|\.(?:append|extend|add_|copy_|lerp_)\(|\.data\b|\bglobal\b"
)
Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass
class Walk:
    trace: Trace
    start: FunctionKey | None
    """The function it began in. None for the top of the file."""
    complete: bool


def walks(project: Project, source: Source) -> Iterator[Walk]:
    scope = Scope(source)
    scope.attrs["__name__"] = Const("__main__")
    m = Machine(_LANGUAGE, project, Trace(whole_program=True), scope, _PROGRAM_FUEL)
    for statement in source.tree.body:
        m.run([statement])
    reached = set(m.trace.reached)
    yield _finish(m, None)
    if not _RELEVANT_FILE.search(source.text):
        return
    for owner, node in _definitions(source):
        key = (str(source.path), node.lineno)
        if key not in reached and _is_worth_walking(source, owner, node):
            m = Machine(_LANGUAGE, project, Trace(False), lazy_scope(source), _FUNCTION_FUEL)
            _enter(m, owner, node)
            reached |= m.trace.reached
            yield _finish(m, key)


def _finish(m: Machine, start: FunctionKey | None) -> Walk:
    graph.settle(m.trace)
    return Walk(m.trace, start, complete=m.fuel > 0)


def _definitions(source: Source) -> list[tuple[ast.ClassDef | None, Definition]]:
    """Likely callers first, so that their helpers are met with real arguments."""
    found: list[tuple[ast.ClassDef | None, Definition]] = []
    for node in flatten(source.tree.body):
        if isinstance(node, Definition):
            found.append((None, node))
        elif isinstance(node, ast.ClassDef):
            found += [(node, member) for member in node.body if isinstance(member, Definition)]
    return sorted(found, key=lambda entry: (entry[1].name not in drivers.DRIVEN, -entry[1].lineno))


def _is_worth_walking(source: Source, owner: ast.ClassDef | None, node: Definition) -> bool:
    if owner and node.name in drivers.FRAMEWORK_HOOKS:
        return True
    first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
    text = "\n".join(source.lines[first - 1 : node.end_lineno])
    if owner and node.name in drivers.DRIVEN and _KEEPS_STATE.search(text):
        return True
    return bool(_RELEVANT_FUNCTION.search(text))


def _enter(m: Machine, owner: ast.ClassDef | None, node: Definition) -> None:
    anything = Call(node, spread=[Value()])
    found = own(m, m.context.scope, (owner or node).name)
    if not isinstance(found, Class):
        m.trace.escapes.append(m.call(found, anything) if found else Value())
        return
    instance = calls.instantiate(m, found, anything)
    m.fuel = _FUNCTION_FUEL
    if node.name in drivers.DRIVEN:
        drivers.drive(m, instance, node)
    elif node.name != "__init__" and (method := instance_member(m, instance, node.name)):
        m.trace.escapes += [m.call(method, anything), instance]
