"""Autograd graphs that a variable carries along, or that a container stores."""

from __future__ import annotations

from ...._findings import fixes, messages
from ...._growth.thresholds import LEAKING_RATE
from ...._record.events import NODE_BYTES
from ...._report.words import listing, size
from .. import remedies
from ..callers import passed_by_caller
from ..groups import Group
from ..owners import name_at_the_line
from ..stores import call_that_gives_gradients_a_graph, is_accumulation
from .cause import Cause


def without_gradients(group: Group) -> str:
    """For a loop with no backward pass. A run that was cut short says nothing of a later one."""
    watched = group.watched
    passes = (each.id for each in watched.sites.values() if each.kind == "backward")
    if watched.ran_to_its_end and max(passes, default=-1) < (group.lead.site or 0):
        return "No backward pass came, so run this under torch.no_grad()."
    return "If no later backward pass needs these graphs, run this under torch.no_grad()."


def carried(group: Group) -> Cause | None:
    lead = group.lead
    if lead.kind != "chain":
        return None
    message = messages.carried_graph(lead.holder)
    if call_that_gives_gradients_a_graph(lead):
        fix = (
            "backward(create_graph=True) gives each gradient a graph. Set the gradients to None "
            "after each step, not to zero, or use torch.autograd.grad."
        )
        return Cause("carried-graph", message, fix)
    chains = (case for case in group.holders if case.kind == "chain")
    names = listing(list(dict.fromkeys(map(name_at_the_line, chains))))
    retains = any(site.retains_graph for site in group.backward_sites)
    if not group.backward_sites:
        fix = f"{without_gradients(group)} Or detach {names} after each step."
    elif is_accumulation(lead) and not retains:
        fix = _at_the_caller(group) or f"Detach what you add to {names}{_or_its_number(group)}."
    else:
        fix = (
            f"Detach {names} between batches{', and drop retain_graph=True' * retains}. "
            f"{fixes.unrelated_batches()}"
        )
    return Cause("carried-graph", message, fix, remedies.for_carried_graph(group))


def stored(group: Group) -> Cause | None:
    if not group.has_graph:
        return None
    fix = _at_the_caller(group) or f"Store the .detach() of each tensor{_or_its_number(group)}."
    fix = fix if group.backward_sites else without_gradients(group)
    held = group.lead.latest
    shown = held.shown_bytes / max(held.total_size, 1)
    whole = held.total_bytes + held.total_nodes * NODE_BYTES
    if shown >= LEAKING_RATE and 2 * held.shown_bytes > whole:
        name = name_at_the_line(group.lead)
        fix = f"Most of it is the entries themselves, so empty {name} once you have used it. {fix}"
    elif shown >= LEAKING_RATE:
        fix += f" Even then each entry takes {size(shown)}, so keep only the part that you need."
    message = messages.stored_graph(group.lead.holder)
    return Cause("stored-graph", message, fix, remedies.for_stored_graph(group))


def _at_the_caller(group: Group) -> str | None:
    if not (passed := passed_by_caller(group.lead)):
        return None
    return (
        f"{passed.callee} keeps what it is given, so detach {passed.text}{_or_its_number(group)}."
    )


def _or_its_number(group: Group) -> str:
    return ", or use .item() if you only need the number" * ("scalar" in group.lead.traits)
