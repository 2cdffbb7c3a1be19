"""Works out, once a walk has ended, which values have graphs and where those graphs went."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .trace import Trace
from .values import Attached, Bound, Function, Scope, Value, contents
from .vocabulary import LOSS_TERM


def settle(trace: Trace) -> None:
    """Fills in `attached`, `backward_at` and `escaped`."""
    _spread(trace)
    if trace.backwards:
        for backward in trace.backwards:
            for root in backward.roots:
                _prove(root)
        _spread(trace)
    seen: set[Value] = set()
    for backward in reversed(trace.backwards):
        for value in reach(backward.roots, seen):
            if value.born < backward.site.time:
                value.backward_at = backward.site.time
    for value in reach(trace.escapes, set()):
        value.escaped = True


def reach(roots: Iterable[Value], seen: set[Value], past_cuts: bool = False) -> Iterator[Value]:
    """Everything that a gradient might flow to from `roots`, and that is not yet in `seen`."""
    pending = list(roots)
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            yield value
            pending += value.others
            if value.tracks or past_cuts:
                pending += value.parents
            if isinstance(value, Function) and value.scope.parent:
                pending += value.scope.attrs.values()
            elif isinstance(value, Bound):
                pending += value.args
            elif not isinstance(value, Scope):
                pending += contents(value)


def ancestors(roots: Iterable[Value], since: int = 0) -> Iterator[Value]:
    """`roots` and what they were certainly computed from, with or without a graph."""
    pending = list(roots)
    seen = set()
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            yield value
            if value.born > since:
                pending += value.parents


def has_graph(value: Value) -> bool:
    """A leaf that needs a gradient has no graph of its own to keep."""
    is_computed = bool(value.parents) or value.op in ("layer", "unknown") or not value.op
    return value.tracks and value.attached > 0 and is_computed and not value.role


def _spread(trace: Trace) -> None:
    for value in trace.computed:
        if value.tracks and value.attached < Attached.CERTAIN:
            for parent in value.parents:
                if parent.tracks and parent.attached > value.attached and parent.role != "module":
                    value.attached = Attached.LIKELY if value.guessed else parent.attached


def _prove(root: Value) -> None:
    """A backward pass would raise unless its root had a graph, and so had its only source."""
    value = root
    while value.tracks or value is root:
        value.attached, value.tracks, value.tensor = Attached.CERTAIN, True, True
        tracking = [parent for parent in value.parents if parent.tracks]
        sources = [parent for parent in tracking if parent.attached] or tracking
        if len(tracking) > 1:
            _suspect_terms(value)
        if len(sources) != 1 or value.op in ("part", "read", "layer", "either"):
            return
        if value.op == "loss" and not sources[0].attached:
            return
        value = sources[0]


def _suspect_terms(total: Value, depth: int = 6) -> None:
    """A loss that is added into what is backpropagated most likely has a graph of its own."""
    for term in total.parents if depth and total.op in ("add", "arithmetic") else ():
        if term.tracks and term.op and LOSS_TERM.search(f"{term.op} {term.name}"):
            term.attached = max(term.attached, Attached.LIKELY)
        elif term.tracks:
            _suspect_terms(term, depth - 1)
