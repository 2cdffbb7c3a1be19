"""Walks a loop once, and a second time if a value may pass from one step to the next."""

from __future__ import annotations

import ast
from collections.abc import Callable

from . import containers
from . import vocabulary as words
from .machine import Exit, Machine
from .trace import Loop, Node
from .values import Container, Stream, Value, leaves, now

_MOST_NESTED = 3


def begin(m: Machine, node: Node, iterable: Value, expression: ast.expr | None = None) -> Loop:
    loop = Loop(m.site(node), iterable, _trips(iterable), m.trace.whole_program)
    loop.over_batches = _yields_batches(iterable) or _names_batches(expression)
    return loop


def repeat(m: Machine, loop: Loop, body: Callable[[Value], Exit]) -> None:
    context = m.context
    m.trace.loops.append(loop)
    while len(loop.turns) < 2:
        m.context = context._replace(loops=(*context.loops, loop))
        loop.turns.append(now())
        items = containers.elements(m, loop.iterable, loop)
        m.fuel -= len(items)
        for item in items:
            loop.over_modules |= any(part.role in ("module", "weights") for part in _parts(item))
            if body(item) in ("break", "return", "raise") and len(items) == 1:
                loop.trips = 1
        loop.results.append(
            {slot: slot[0].attrs[slot[1]] for slot in loop.writes if slot[1] in slot[0].attrs}
        )
        if not _may_carry(m, loop):
            break
    loop.end = now()
    m.context = context


def _may_carry(m: Machine, loop: Loop) -> bool:
    if not (loop.computes and loop.repeats) or loop.site.context.module:
        return False
    if m.fuel <= 0 and not m.trace.whole_program:
        return False
    # Each second turn doubles the work inside it, so only the innermost loops get one.
    if sum(len(other.turns) > 1 for other in loop.outer) >= _MOST_NESTED:
        return False
    return any(
        leaf.tensor or leaf.tracks for value in loop.results[0].values() for leaf in leaves(value)
    )


def _parts(item: Value) -> list[Value]:
    return item.items if isinstance(item, Container) and item.kind == "tuple" else [item]


def _trips(iterable: Value) -> int | None:
    if isinstance(iterable, Stream):
        known = [trips for source in iterable.sources if (trips := _trips(source)) is not None]
        return min(known, default=None)
    if isinstance(iterable, Container) and iterable.exact:
        return len(iterable.items)
    return iterable.trips


def _yields_batches(iterable: Value) -> bool:
    if isinstance(iterable, Stream):
        return any(map(_yields_batches, iterable.sources))
    return iterable.role == "loader" or bool(words.BATCHES_NAME.search(iterable.name))


def _names_batches(expression: ast.expr | None) -> bool:
    names = (
        getattr(node, "id", None) or getattr(node, "attr", "")
        for node in (ast.walk(expression) if expression else ())
    )
    return any(map(words.BATCHES_NAME.search, names))
