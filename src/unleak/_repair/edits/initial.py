"""What a carried state holds before its first step, as far as one file shows."""

from __future__ import annotations

import libcst as cst

from .syntax import called, is_none
from .tree import Tree, last_name


def first_values(tree: Tree, state: cst.BaseExpression) -> list[cst.CSTNode]:
    """What the state is set to elsewhere. A parameter stands for whatever callers pass."""
    variable = state.value if isinstance(state, cst.Subscript) and not last_name(state) else state
    within = tree.scope(state) if isinstance(variable, cst.Name) else tree.module
    values: list[cst.CSTNode] = []
    for use in tree.references(within, last_name(variable)):
        if isinstance(parent := tree.parent(use), cst.Param):
            values.append(parent)
        elif not tree.holds(tree.statement(use), state):
            values += filter(None, [tree.assigned_value(use) or _unpacked(tree, use)])
    for call in tree.find(within, cst.Call):
        if called(call) == "register_buffer" and len(call.args) > 1:
            name = call.args[0].value
            if isinstance(name, cst.SimpleString) and name.raw_value == last_name(variable):
                values.append(call.args[1].value)
    return values


def _unpacked(tree: Tree, target: cst.BaseExpression) -> cst.BaseExpression | None:
    """The call in `h, c = model.first_state()`."""
    parent = tree.parent(target)
    return tree.assigned_value(tree.parent(parent)) if isinstance(parent, cst.Element) else None


def may_be_none(tree: Tree, state: cst.BaseExpression) -> bool:
    values = first_values(tree, state)
    return not values or any(
        isinstance(value, cst.Param) or any(map(is_none, _outcomes(value))) for value in values
    )


def starts_as_number(tree: Tree, state: cst.BaseExpression) -> bool:
    return any(isinstance(value, (cst.Integer, cst.Float)) for value in first_values(tree, state))


def _outcomes(value: cst.CSTNode) -> list[cst.CSTNode]:
    """The value, or its branches and items: None for `[None] * layers`."""
    if isinstance(value, cst.IfExp):
        return _outcomes(value.body) + _outcomes(value.orelse)
    if isinstance(value, cst.BinaryOperation):
        return _outcomes(value.left)
    if isinstance(value, (cst.List, cst.Tuple)):
        return [element.value for element in value.elements]
    return [value.elt] if isinstance(value, cst.ListComp) else [value]
