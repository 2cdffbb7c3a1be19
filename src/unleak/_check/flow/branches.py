"""Conditions: both sides are walked, and what they wrote is merged.

A cure on any path counts as a cure. So a slot that only one side writes takes that value, and
where both do, a value with no graph wins over one that may have a graph.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from .machine import Exit, Machine
from .trace import Slot
from .values import Const, Container, Value, is_none, is_object, leaves, plain


def fork(
    m: Machine, test: ast.expr, then: Callable[[], Exit], otherwise: Callable[[], Exit]
) -> Exit:
    first, first_exit = _walk_side(m, test, True, then)
    second, second_exit = _walk_side(m, test, False, otherwise)
    for slot in {**first, **second}:
        owner, name = slot
        if slot in first and slot in second:
            merged = either(m, first[slot], second[slot])
        else:
            merged = _instead(first.get(slot) or second[slot], owner.attrs.get(name))
        m.put(owner, name, merged)
    if first_exit and second_exit:
        return first_exit if first_exit == second_exit else "continue"
    if (first_exit or second_exit) in ("return", "continue"):
        m.guard(test, holds=not first_exit)
    return None


def either(m: Machine, first: Value, second: Value, depth: int = 2) -> Value:
    if first is second or _same_constant(first, second):
        return first
    if depth and _same_shape(first, second):
        assert isinstance(first, Container) and isinstance(second, Container)
        pairs = zip(first.items, second.items, strict=True)
        return Container("tuple", [either(m, a, b, depth - 1) for a, b in pairs], exact=True)
    for preferred in (_switches_off, is_object, _may_be_cure):
        if preferred(first):
            return _instead(first, second)
        if preferred(second):
            return _instead(second, first)
    return m.derive("either", (first, second))


def _walk_side(
    m: Machine, test: ast.expr, holds: bool, side: Callable[[], Exit]
) -> tuple[dict[Slot, Value], Exit]:
    """What the side wrote, with every slot put back as it was."""
    outer, context = m.journal, m.context
    journal: dict[Slot, Value | None] = {}
    m.journal = journal
    m.guard(test, holds)
    ended = side()
    m.journal, m.context = outer, context
    written = {}
    for (owner, name), old in journal.items():
        new = owner.attrs.pop(name, None)
        if old is not None:
            owner.attrs[name] = old
        dropped = ended == "raise" or (ended == "return" and owner is context.scope)
        if new is not None and not dropped:
            written[owner, name] = new
    return written, ended


def _instead(chosen: Value, other: Value | None) -> Value:
    """`chosen`, marked so that a backward pass through it may also reach `other`."""
    if other is None or other is chosen or _same_constant(chosen, other):
        return chosen
    if isinstance(chosen, Const):
        if is_none(chosen) and is_object(other) and not isinstance(other, Container):
            return other
        chosen = plain()
    if not isinstance(other, Const):
        for leaf in leaves(chosen) or [chosen]:
            leaf.may_depend_on(other)
    return chosen


def _same_constant(first: Value, second: Value) -> bool:
    return isinstance(first, Const) and isinstance(second, Const) and first.value == second.value


def _same_shape(first: Value, second: Value) -> bool:
    return (
        isinstance(first, Container)
        and isinstance(second, Container)
        and first.kind == second.kind == "tuple"
        and first.exact
        and second.exact
        and len(first.items) == len(second.items)
    )


def _switches_off(value: Value) -> bool:
    return value.role == "no-grad"


def _may_be_cure(value: Value) -> bool:
    return not value.tracks or value.op == "unknown"
