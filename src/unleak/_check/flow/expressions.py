"""One handler for each kind of expression."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from . import calls, containers, loops, members, names
from .branches import either
from .functions import defaults_of
from .machine import Exit, Machine
from .trace import Add
from .values import (
    ANY_KEY,
    Class,
    Const,
    Container,
    Function,
    Instance,
    Scope,
    Value,
    contents,
    is_none,
    plain,
    truth,
    whole_number,
)

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_LARGEST_COUNT = 1 << 40


def combine(m: Machine, op: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(left, Container) or isinstance(right, Container):
        parts = [part for side in (left, right) for part in contents(side)]
        result = Container("list", parts)
        result.others = (left, right)
        for side in (left, right):
            if isinstance(side, Container):
                result.reads = side.reads
        return result
    if isinstance(left, Const) and not isinstance(left.value, (int, float)):
        return plain(right)
    if isinstance(op, ast.Mod) and not left.tensor:
        return plain()  # As a key it takes few values, however long the loop is.
    first, second = whole_number(left), whole_number(right)
    if isinstance(op, ast.Mult) and first and second and abs(first * second) < _LARGEST_COUNT:
        return Const(first * second)
    return m.derive("add" if isinstance(op, (ast.Add, ast.Sub)) else "arithmetic", (left, right))


def _binary(m: Machine, node: ast.BinOp) -> Value:
    return combine(m, node.op, m.eval(node.left), m.eval(node.right))


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    value = m.eval(node.operand)
    if isinstance(node.op, ast.Not):
        return plain() if truth(value) is None else Const(not truth(value))
    if isinstance(node.op, ast.USub) and (number := whole_number(value)) is not None:
        return Const(-number)
    return m.derive("arithmetic", [value])


def _boolean(m: Machine, node: ast.BoolOp) -> Value:
    decisive = isinstance(node.op, ast.Or)
    result: Value | None = None
    for operand in node.values:
        value = m.eval(operand)
        if isinstance(value, Const) and truth(value) is decisive:
            # `x or True` is always true, while `x or 10` only gives x a default.
            return value if result is None or type(value.value) is bool else result
        if truth(value) is None or (operand is node.values[-1] and result is None):
            result = value if result is None else either(m, result, value)
    return result or plain()


def _compare(m: Machine, node: ast.Compare) -> Value:
    left, right, *_ = [m.eval(part) for part in (node.left, *node.comparators)]
    op = node.ops[0]
    holds: bool | None = None
    if isinstance(op, (ast.Is, ast.IsNot)) and is_none(right):
        is_something = left.tensor or isinstance(left, (Const, Container, Instance, Function))
        holds = is_none(left) if is_something else None
    elif isinstance(op, (ast.Eq, ast.NotEq)) and isinstance(left, Const):
        # Numbers are not compared: a counter would look as if it stayed at its first value.
        if isinstance(right, Const) and isinstance(left.value, str):
            holds = left.value == right.value
    elif isinstance(op, (ast.In, ast.NotIn)) and isinstance(right, Container):
        holds = containers.slot_name(left) in right.attrs or None
    if holds is None or len(node.ops) > 1:
        result = plain()
        result.tensor = left.tensor
        return result
    return Const(holds != isinstance(op, (ast.IsNot, ast.NotEq, ast.NotIn)))


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    holds = truth(m.eval(node.test))
    if holds is not None:
        return m.eval(node.body if holds else node.orelse)
    return either(m, m.eval(node.body), m.eval(node.orelse))


def _sequence(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    result = Container(type(node).__name__.lower(), exact=True)
    for item in node.elts:
        if not isinstance(item, ast.Starred):
            result.items.append(m.eval(item))
        else:
            result.items += contents(containers.copy(m, m.eval(item.value), "list"))
            result.exact = False
    return result


def _dictionary(m: Machine, node: ast.Dict) -> Value:
    result = Container("dict")
    for key, item in zip(node.keys, node.values, strict=True):
        value = m.eval(item)
        if key is not None:
            result.attrs[containers.slot_name(m.eval(key))] = value
        elif isinstance(value, Container):
            result.attrs |= value.attrs
        else:
            result.items.append(value)
    return result


def _comprehension(m: Machine, node: Comprehension) -> Value:
    context = m.context
    result = Container("dict" if isinstance(node, ast.DictComp) else "list")
    m.context = context._replace(scope=Scope(context.scope.source, context.scope))
    if isinstance(context.scope, Class):
        m.context.scope.attrs = dict(context.scope.attrs)

    def produce() -> None:
        if isinstance(node, ast.DictComp):
            result.attrs[containers.slot_name(m.eval(node.key))] = m.eval(node.value)
            return
        item = m.eval(node.elt)
        result.items.append(item)
        if isinstance(node, ast.ListComp):
            m.trace.adds.append(Add(m.site(node), result, node, item, node.elt))

    def nest(depth: int) -> None:
        if depth == len(node.generators):
            produce()
            return
        clause = node.generators[depth]

        def turn(item: Value) -> Exit:
            m.assign(clause.target, item, node)
            for condition in clause.ifs:
                m.eval(condition)
            nest(depth + 1)
            return None

        loop = loops.begin(m, node, m.eval(clause.iter), clause.iter)
        loops.repeat(m, loop, turn)
        result.trips = loop.trips if len(node.generators) == 1 and not clause.ifs else None

    nest(0)
    m.context = context
    if ANY_KEY in result.attrs and len(result.attrs) > 1:
        del result.attrs[ANY_KEY]
    return result


def _lambda(m: Machine, node: ast.Lambda) -> Value:
    function = Function(node, m.context.scope)
    defaults_of(m, function)
    return function


def _named(m: Machine, node: ast.NamedExpr) -> Value:
    value = m.eval(node.value)
    m.assign(node.target, value, node)
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value = m.eval(node.value) if node.value else Const(None)
    is_one = isinstance(node, ast.Yield)
    m.context.scope.yields.append(value if is_one else containers.element(m, value, None))
    return Value()


def _text(m: Machine, node: ast.JoinedStr) -> Value:
    fields = (part.value for part in node.values if isinstance(part, ast.FormattedValue))
    return plain(*map(m.eval, fields))


def _slice(m: Machine, node: ast.Slice) -> Value:
    return plain(*(m.eval(bound) for bound in (node.lower, node.upper) if bound))


HANDLERS: dict[type, Callable[[Machine, Any], Value]] = {
    ast.Name: lambda m, node: names.load(m, node.id),
    ast.Constant: lambda m, node: Const(node.value),
    ast.Attribute: lambda m, node: members.attribute(m, m.eval(node.value), node),
    ast.Subscript: members.subscript,
    ast.Call: calls.evaluate,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.List: _sequence,
    ast.Tuple: _sequence,
    ast.Set: _sequence,
    ast.Dict: _dictionary,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _comprehension,
    ast.Lambda: _lambda,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.JoinedStr: _text,
    ast.Slice: _slice,
    ast.Await: lambda m, node: m.eval(node.value),
    ast.Starred: lambda m, node: m.eval(node.value),
}
