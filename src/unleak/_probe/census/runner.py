"""Runs a survey in a child process where it can, and within tight bounds where it cannot."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

from ..._record.events import Blind, Pause
from ..objects.tensors import may_list_all
from ..torch import internals, trainers
from . import isolation
from .forking import ForkRefused
from .survey import Order, Survey

T = TypeVar("T")
# Each node visited in the program's own process deepens the stack when its graph is freed.
# About 50,000 overflow it.
_NODES_IN_PROCESS = 12_000
_MOST_LOSSES = 3  # Censuses that died. So many are no accident.
_LONGEST_QUIET_FORK = 0.5  # Seconds. The walk takes as long again.


class CensusRunner:
    def __init__(self, write: Callable[[object], None]) -> None:
        self._write = write
        self._nodes_left = _NODES_IN_PROCESS
        self._losses = 0
        self._has_paused = False
        self.may_pause_long = True
        self.edges = 0
        """Beginnings and ends of censuses, for the threads that wait meanwhile."""

    @property
    def has_given_up(self) -> bool:
        return self._losses >= _MOST_LOSSES

    def run(self, order: Order, read: Callable[[Survey], T]) -> T | None:
        """`read` turns the survey into something small that can be pickled."""
        self.edges += 1
        try:
            return self._run(order, read)
        finally:
            self.edges += 1

    def has_run_since(self, edges: int) -> bool:
        return self.edges > edges or edges % 2 == 1

    def _run(self, order: Order, read: Callable[[Survey], T]) -> T | None:
        with internals.unobserved():
            try:
                self._weigh_the_pause(order)
                order.most_nodes, order.is_forked = sys.maxsize, True
                return isolation.in_child(lambda: read(Survey(order)))
            except isolation.CensusLost as reason:
                # The program has waited out the whole deadline, and must not do so again.
                self._losses += _MOST_LOSSES if isinstance(reason, isolation.CensusOverdue) else 1
                self._write(
                    Blind(f"some holders, as a search for them failed ({reason})", of_holders=True)
                )
                return None
            except ForkRefused as reason:
                self._write(Blind(f"large graphs beyond their newest nodes ({reason})"))
            if trainers.another_trains():
                self._write(Blind("gradients and saved tensors, while several threads train"))
            order.may_list = may_list_all()
            if not order.may_list:
                self._write(Blind("garbage and libraries' own variables, while other threads run"))
            order.most_nodes, order.is_forked = self._nodes_left // 2 + 1, False
            survey = Survey(order)
            try:
                return read(survey)
            finally:
                self._nodes_left -= order.most_nodes - max(survey.allowance.nodes, 0) - 1
                survey.tree.forget()

    def _weigh_the_pause(self, order: Order) -> None:
        if (seconds := isolation.seconds_to_fork()) > _LONGEST_QUIET_FORK:
            if not self.may_pause_long:
                raise ForkRefused("a fork of a process this large would pause it for too long")
            if order.need == "precaution" or (order.need == "leak" and self._has_paused):
                raise ForkRefused("a process this large is forked just once, if its memory rises")
            self._has_paused |= order.need == "leak"
            self._write(Pause(round(seconds + order.seconds, 1)))
