"""Batch-sized tensors pile up for a whole training run, or in a mutable default argument."""

from __future__ import annotations

from collections.abc import Iterator

from ..._report.model import Finding
from ..flow.graph import has_graph
from ..flow.trace import Add, Loop, Trace
from ..flow.values import leaves
from . import steps
from .registry import flow_rule
from .wording import called_from, finding, loop_name, place, quote


@flow_rule
def find(trace: Trace) -> Iterator[Finding]:
    for add in trace.adds:
        may_repeat = add.container.default_of or add.site.context.loops
        if add.container.capacity is not None or not may_repeat:
            continue
        tensors = [value for value in leaves(add.item) if value.tensor]
        if tensors and add.container.default_of:
            yield from _in_default(trace, add)
        elif any(value.bulky for value in tensors) and not any(map(has_graph, tensors)):
            loops = list(steps.lasting_loops(trace, add))
            if loops and _lasts_all_training(trace, add, loops[0]):
                yield _report(add, loops[0])


def _lasts_all_training(trace: Trace, add: Add, loop: Loop) -> bool:
    container = add.container
    if not (trace.whole_program or trace.framework) or steps.frequency(add.site, loop) != "always":
        return False
    if any(container.born > outer.start or outer in container.released_in for outer in loop.outer):
        return False
    if trace.framework and loop.assumed:
        return loop.over_batches
    # A list that is only read after the loop is a result that the user means to collect.
    times = [time for time, _ in container.reads]
    is_result = times and not container.peeked and min(times) > (loop.outer or [loop])[0].end
    return loop.trains and steps.is_innermost(trace, loop) and not (is_result or container.escaped)


def _report(add: Add, loop: Loop) -> Finding:
    holder = quote(add.holder)
    return finding(
        "growing-container",
        "warning",
        place(add.site),
        f"{holder} gains a batch-sized tensor on every step and is never emptied",
        [
            f"Each turn of {loop_name(loop, add.site)} adds to {holder}, and nothing removes from "
            "it while training runs.",
            *called_from(add.site, loop),
        ],
        f"Call {holder}.clear() once its contents have been used, or keep only the latest "
        "entries in a collections.deque(maxlen=...).",
        holder=holder,
        loop=loop,
    )


def _in_default(trace: Trace, add: Add) -> Iterator[Finding]:
    function = add.container.default_of
    loop = next(steps.lasting_loops(trace, add), None)
    called_by_others = not trace.whole_program and add.key is None and not add.container.released
    is_stored_graph = loop and any(map(has_graph, leaves(add.item)))
    if function and (loop or called_by_others) and not is_stored_graph:
        holder = quote(add.holder)
        certain = loop and add.key is None and steps.frequency(add.site, loop) == "always"
        yield finding(
            "growing-container",
            "error" if certain else "warning",
            place(add.site),
            f"{holder} is a default argument, so it keeps a tensor from every call",
            [
                f"Python makes the default of {holder} once, and every call of {function.name} "
                "that leaves it out adds to that same object."
            ],
            f"Make the default None and create {holder} inside {function.name}. If it must last "
            "between calls, keep only the entries you need.",
            holder=holder,
            loop=loop,
        )
