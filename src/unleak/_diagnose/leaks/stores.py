"""Finds the line to change, and reads from the source what a store is like."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterable
from functools import lru_cache

from ..._record.events import Frame
from ..source import Spot, assigned_names, called_name, last_name, mentions
from .cases import Case

_ADDING = {"append", "appendleft", "extend", "add", "insert", "put", "setdefault", "update"}
_REMOVING = {"pop", "popleft", "popitem", "clear", "remove"}
_TRIMMING = re.compile("heappop|heappushpop|heapreplace|evict|trim|prune|flush")
_JOINING = {"cat", "concat", "concatenate", "stack", "vstack", "hstack", "append", "pad"}
_SUMMING = _JOINING | {"add", "lerp", "maximum", "minimum", "max", "min", "sum", "where"}
_FRESH = {"zeros", "ones", "empty", "tensor", "randn", "rand", "zeros_like", "new_zeros", "detach"}
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)


@lru_cache(maxsize=256)
def line_to_change(case: Case) -> tuple[Frame | None, bool]:
    """The line, if it can be known, and whether it was seen rather than read from the source."""
    if made := _maker_of_library_holder(case):
        return made, True
    if case.comprehension is not None:
        return case.comprehension, True
    if case.kind == "chain" and case.name == "grad":
        calls = (site.stack for site in case.watched.sites_beside(case.site, "backward"))
        if len(lines := [stack[-1] for stack in calls if stack]) == 1:
            return lines[0], True
    if case.blamed:
        return case.blamed[-1], True
    if case.is_cycle:
        return _closer_of_cycle(case), False
    stores = _hook_registrations(case) if case.holds_hooks else _stores_into(case)
    traced = {(frame.file, frame.line) for frame in case.latest.made_at}
    confirmed = [
        each for each in stores if any(f == each.file and each.covers(n) for f, n in traced)
    ]
    return _only(confirmed) or _only(stores), bool(_only(confirmed))


def _only(spots: Iterable[Spot]) -> Frame | None:
    frames = {(spot.file, spot.frame.line): spot.frame for spot in spots}
    return next(iter(frames.values())) if len(frames) == 1 else None


def _maker_of_library_holder(case: Case) -> Frame | None:
    """An iterator or a cache grows wherever it is used, but is cured where it is made."""
    if cache := case.through("_lru_cache_wrapper"):
        return cache.defined
    for type_name, maker in (("cycle", "cycle"), ("_tee", "tee")):
        if case.through(type_name):
            calls = case.watched.sources.calls(maker)
            named = [c for c in calls if any(case.name in assigned_names(n) for n in c.around)]
            loop = case.watched.loop_of(case.site)
            in_header = [each for each in calls if loop and each.frame == loop.frame]
            return _only(calls) or _only(named) or _only(in_header)
    return None


def _closer_of_cycle(case: Case) -> Frame | None:
    sources = case.watched.sources
    if case.path[0].name == "autocast":
        stack = case.watched.stack_of(case.site)
        blocks = [
            (each, each.around[-2]) for each in sources.calls("autocast") if len(each.around) > 1
        ]
        lines = {(frame.file, frame.line) for frame in stack}
        around = [
            c
            for c, block in blocks
            if any(Spot(c.file, block, ()).covers(n) and f == c.file for f, n in lines)
        ]
        if found := _only(around) or _only(each for each, _ in blocks):
            return found
    functions = [link.defined for link in case.path if link.defined and link.type == "function"]
    if functions and any(link.name.endswith("_hooks") for link in case.path):
        return _only(sources.calls("register_hook")) or functions[0]
    if functions:
        return functions[0]
    names = {link.name for link in case.path if link.kind == "attribute"}
    assignments = (each for each in sources.spots() if isinstance(each.node, ast.Assign))
    stores = [each for each in assignments if _attributes_set(each.node) & names]
    origins = [kept.origin[-1] for kept in case.latest.contents if kept.origin]
    return _only(stores) or (origins[0] if origins and len(case.path) == 1 else None)


def _attributes_set(node: ast.AST) -> set[str]:
    attributes = (each for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return {each.attr for each in attributes if isinstance(each.ctx, ast.Store)}


def _hook_registrations(case: Case) -> list[Spot]:
    calls = (each for each in case.watched.sources.spots() if isinstance(each.node, ast.Call))
    names = ((each, called_name(each.node) or "") for each in calls)
    return [each for each, name in names if name.startswith("register_") and name.endswith("hook")]


def _in_scope(case: Case) -> list[Spot]:
    """The statements that can name the holder: for a variable, those of its function."""
    root, spots = case.path[0], case.watched.sources.spots()
    if len(case.links) == 2 and root.defined and root.kind == "frame":
        function = root.defined.function.rpartition(".")[2]
        return [each for each in spots if function in each.frame.function.split(".")]
    return list(spots)


def _stores_into(case: Case) -> list[Spot]:
    return [spot for spot in _in_scope(case) if _is_store(spot, case)]


def _is_store(spot: Spot, case: Case) -> bool:
    node, name = spot.node, case.name
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        method = node.func.attr
        adds = (
            method.endswith("_") and method != "detach_"
            if case.kind == "chain"
            else method in _ADDING
        )
        return adds and last_name(node.func.value) == name and _has_variable(node.args)
    if not isinstance(node, _ASSIGNMENTS) or name not in assigned_names(node) or not node.value:
        return False
    if isinstance(node, ast.AugAssign):
        return True
    if case.kind == "chain":
        sets_up = spot.frame.function.endswith("__init__") or not (spot.function or spot.loops)
        values = list(node.value.elts) if isinstance(node.value, ast.Tuple) else [node.value]
        values += [node.value.elt] if isinstance(node.value, ast.ListComp) else []
        fresh = any(called_name(each) in _FRESH for each in values)
        return not sets_up and not fresh and _has_variable([node.value])
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return mentions(node.value, name) or any(isinstance(t, ast.Subscript) for t in targets)


def _has_variable(nodes: list[ast.expr]) -> bool:
    return any(isinstance(each, ast.Name) for node in nodes for each in ast.walk(node))


def _statement(case: Case) -> ast.AST | None:
    frame = line_to_change(case)[0]
    spot = case.watched.sources.statement(frame) if frame else None
    return spot.node if spot else None


def extends_itself(case: Case) -> bool:
    """Whether a tensor or array is made longer from its own earlier value."""
    if case.trend and case.trend.extends_itself:
        return True
    node = _statement(case)
    calls = [each for each in ast.walk(node or ast.Pass()) if called_name(each) in _JOINING]
    if not isinstance(node, ast.Assign) or case.name not in assigned_names(node):
        return False
    others = [each for each in _in_scope(case) if case.name in assigned_names(each.node)]
    loop = case.watched.loop_of(case.site)
    # `x = cat([start, x])` on a batch that was loaded in the same turn keeps nothing.
    reloaded = any(
        loop
        and loop.node in (each.node, *each.around)
        and not mentions(each.node, "None")
        and each.node is not node
        and not any(isinstance(n, ast.If) for n in each.around[-1:])
        for each in others
    )
    return any(mentions(call, case.name) for call in calls) and not reloaded


def is_accumulation(case: Case) -> bool:
    """A total or an average, as opposed to a state that a model takes and returns."""
    node = _statement(case)
    if isinstance(node, (ast.AugAssign, ast.Expr)):
        return True
    value = getattr(node, "value", None)
    while isinstance(value, ast.IfExp):
        value = value.body if mentions(value.body, case.name) else value.orelse
    return isinstance(value, ast.BinOp) or called_name(value or ast.Pass()) in _SUMMING


def states_a_bound(case: Case) -> bool:
    """Whether the code trims the holder, or stops filling it, at some length."""
    if case.suspect.bound is not None or case.through("LBFGS") or _counts_up_to_a_limit(case):
        return True
    name = case.name
    for spot in _in_scope(case):
        node = spot.node
        if isinstance(node, (ast.If, ast.While)) and _compares_length(node.test, name):
            if any(_limits(each, name) for each in ast.walk(node)):
                return True
        elif isinstance(node, ast.Delete) and any(last_name(each) == name for each in node.targets):
            if any(isinstance(each, ast.Subscript) for each in node.targets):
                return True
        elif isinstance(node, ast.Assign) and name in assigned_names(node):
            sliced = isinstance(node.value, ast.Subscript) and isinstance(
                node.value.slice, ast.Slice
            )
            if sliced and (mentions(node.value, name) or _is_tail(node.value)):
                return True
    return False


def _counts_up_to_a_limit(case: Case) -> bool:
    """`if self.size < self.capacity:` around the store, with a counter in place of `len`."""
    frame = line_to_change(case)[0]
    store = case.watched.sources.statement(frame) if frame else None
    branch = store.around[-1] if store and store.around else None
    if not isinstance(branch, ast.If) or store is None or store.node not in branch.body:
        return False
    test = branch.test
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], (ast.Lt, ast.LtE)):
        return False
    counter = last_name(test.left)
    return any(counter in assigned_names(each) for each in branch.body) or any(
        case.name in assigned_names(each) for other in branch.orelse for each in ast.walk(other)
    )


def reads_its_own_value(case: Case) -> bool:
    node = _statement(case)
    return not isinstance(node, ast.Assign) or mentions(node.value, case.name)


def may_be_emptied(case: Case) -> bool:
    """Whether the code resets the holder, or calls the function that it lives in, in a loop."""
    root, sources = case.path[0], case.watched.sources
    if root.kind == "frame":
        stack = case.watched.stack_of(case.site)
        callers = itertools.takewhile(lambda frame: frame.function != root.name, stack)
        if root.defined is None or sources.loops(list(callers)):
            return True
    for spot in [] if case.is_cycle else _in_scope(case):
        node = spot.node
        if called_name(node) in _REMOVING | {"reset", "detach_"} and mentions(node, case.name):
            return True
        assigns = isinstance(node, ast.Assign) and case.name in assigned_names(node)
        in_method = root.kind != "frame" or len(case.links) > 2
        repeats = spot.loops or (
            in_method and spot.function and "__init__" not in spot.frame.function
        )
        if assigns and repeats and not _is_store(spot, case):
            return True
    return False


def _is_tail(node: ast.expr) -> bool:
    return isinstance(getattr(getattr(node, "slice", None), "lower", None), ast.UnaryOp)


def _compares_length(test: ast.expr, name: str) -> bool:
    comparisons = [each for each in ast.walk(test) if isinstance(each, ast.Compare)]
    sides = [side for each in comparisons for side in (each.left, *each.comparators)]
    trivial = any(isinstance(side, ast.Constant) and side.value in (0, 1) for side in sides)
    return not trivial and any(
        isinstance(s, (ast.Call, ast.Subscript)) and mentions(s, name) for s in sides
    )


def _limits(node: ast.AST, name: str) -> bool:
    called = called_name(node) or ""
    if isinstance(node, (ast.Break, ast.Continue)) or _TRIMMING.search(called):
        return True
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr in _ADDING | _REMOVING and last_name(node.func.value) == name
    if isinstance(node, ast.Delete):
        return any(last_name(each) == name for each in node.targets)
    return isinstance(node, ast.Assign) and name in assigned_names(node)
