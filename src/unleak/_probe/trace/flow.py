"""Follows each parameter's value towards the loss, to see where its gradient's way back is cut."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ..._record.events import Frame
from ..._record.trace_events import UNNAMED, Cut, Ungraded
from ..runtime.caps import MOST_TRACKED
from ..runtime.frames import user_stack
from ..torch import internals, torch
from .ledger import Entry, Origin
from .origins import Names, variable_name

_LEAVES_TORCH = re.compile(r"\.(item|numpy|tolist)\(|\bfloat\(\w")
_MOST_CUTS = 64  # The newest are kept: each holds a stack.
_EARLY_CHECKS = 8  # Then at powers of two, as each check reads every weight.


@dataclass(slots=True)
class _Parameter:
    bit: int
    had_gradient: bool = False
    misses: int = 0
    version: int | None = None
    name: str = ""
    detached_at: list[Frame] = field(default_factory=list)


class GradientFlow:
    def __init__(self, names: Names, write: Callable[[object], None]) -> None:
        self._names, self._write = names, write
        self._parameters: dict[int, _Parameter] = {}
        self._missing: dict[int, _Parameter] = {}
        """By bit: those that went without a gradient twice. A test suite makes thousands more."""
        self._used = 0
        self._cuts: list[tuple[Cut, int]] = []
        self._cuts_before_loss = 0
        self._exits: dict[tuple[str, int], int] = {}
        self._steps: dict[int, int] = {}
        self._reported: list[str] = []

    def mark(self, parameter: Any, entry: Entry) -> None:
        if known := self._about(parameter):
            entry.parameters |= known.bit

    def keep_names(self, parameters: list[Any]) -> None:
        """A trace that begins between the forward call and the optimizer's step knows none."""
        for parameter in parameters:
            if known := self._parameters.get(id(parameter)):
                known.name = known.name or self._names.of(parameter) or ""

    def carry(
        self,
        operator: str,
        inputs: list[tuple[Any, Entry]],
        outputs: list[tuple[Any, Entry]],
        origin: Origin,
        recording: bool,
    ) -> None:
        if operator.endswith("_like") or operator.startswith("new_"):
            return
        parameters = cuts = 0
        for tensor, entry in inputs:
            cuts |= entry.cuts
            if entry.parameters and torch.is_grad_enabled():
                self._used |= entry.parameters
                if tensor.is_leaf and id(tensor) not in self._parameters:
                    cuts |= self._cut(origin, entry.parameters)
                elif tensor.requires_grad:
                    parameters |= entry.parameters
        graphs = [entry.graph for _, entry in inputs if entry.recorded] if recording else []
        for _, entry in outputs:
            if entry.role != "parameters":
                entry.parameters |= parameters
                entry.cuts |= cuts
                entry.recorded |= recording
                entry.graph = min([entry.graph, *graphs])

    def cross_the_border(
        self, inward: bool, tensors: list[tuple[Any, Entry]], origin: Origin
    ) -> None:
        """A value leaves torch, by `.item()` or `.numpy()`, and a new tensor is made from it.

        Whether the one really leads to the other is for the diagnosis to read in the source.
        """
        for _, entry in tensors if origin.stack else ():
            here = origin.stack[-1]
            if inward:
                for (file, line), parameters in self._exits.items():
                    entry.cuts |= self._cut(origin, parameters, Frame(file, line, ""))
            elif entry.parameters and _LEAVES_TORCH.search(linecache.getline(here.file, here.line)):
                earlier = self._exits.get((here.file, here.line), 0)
                self._exits[here.file, here.line] = earlier | entry.parameters

    def forget_exits(self) -> None:
        self._exits.clear()

    def assume_cuts_reach_the_loss(self) -> None:
        """The step is too long to trace as far as its backward pass."""
        self._cuts_before_loss = (1 << len(self._cuts)) - 1

    def note_loss(self, entry: Entry) -> None:
        self._cuts_before_loss |= entry.cuts

    def note_detach(self, parameter: Any, frame: FrameType) -> None:
        if parameter.requires_grad and (known := self._about(parameter)):
            known.detached_at = user_stack(frame)
            self._steps.clear()

    def count_step(self, optimizer: Any) -> bool:
        """True if this step of the optimizer is due for a check."""
        if len(self._steps) <= MOST_TRACKED:
            self._steps[id(optimizer)] = self._steps.get(id(optimizer), 0) + 1
        return self._is_due(optimizer)

    def _is_due(self, optimizer: Any) -> bool:
        """At its first steps, and then ever more rarely."""
        count = self._steps.get(id(optimizer), 0)
        return count > 0 and (count <= _EARLY_CHECKS or not count & (count - 1))

    def check(self, optimizer: Any, step: int, frame: FrameType) -> None:
        if not self._is_due(optimizer):
            return
        for group in vars(optimizer).get("param_groups", ()):
            for parameter in group["params"]:
                if parameter.is_leaf and (known := self._about(parameter)):
                    self._check_one(parameter, known, frame)
        self._report(step)

    def _check_one(self, parameter: Any, known: _Parameter, frame: FrameType) -> None:
        earlier, known.version = known.version, internals.version(parameter)
        is_updated_by_hand = earlier not in (None, known.version) and not known.detached_at
        if (parameter.requires_grad and parameter.grad is not None) or is_updated_by_hand:
            known.had_gradient, known.misses = True, 0
            self._missing.pop(known.bit, None)
        elif known.detached_at or (parameter.requires_grad and not known.had_gradient):
            known.misses += 1
            if known.misses > 1:
                self._missing[known.bit] = known
            known.name = known.name or self._names.of(parameter) or ""
            known.name = known.name or variable_name(parameter, frame) or UNNAMED

    def _report(self, step: int) -> None:
        idle = [each for bit, each in sorted(self._missing.items()) if bit & self._used]
        names = [each.name for each in idle]
        if not names and not self._reported:
            return
        self._write(Ungraded(names, min((each.misses for each in idle), default=0), step))
        if names != self._reported:
            self._reported = names
            for each in idle:
                if each.detached_at:
                    self._write(Cut([each.name], each.detached_at, in_place=True))
            for index, (cut, bits) in enumerate(self._cuts):
                lost = [each.name for each in idle if each.bit & bits and not each.detached_at]
                if lost and self._cuts_before_loss >> index & 1:
                    self._write(Cut(lost, cut.stack, left_at=cut.left_at))

    def _about(self, parameter: Any) -> _Parameter | None:
        if id(parameter) not in self._parameters and len(self._parameters) < MOST_TRACKED:
            self._parameters[id(parameter)] = _Parameter(1 << len(self._parameters))
        return self._parameters.get(id(parameter))

    def _cut(self, origin: Origin, parameters: int, left_at: Frame | None = None) -> int:
        for index, (known, bits) in enumerate(self._cuts):
            if (known.stack, known.left_at) == (origin.stack, left_at):
                self._cuts[index] = (known, bits | parameters)
                return 1 << index
        if len(self._cuts) == _MOST_CUTS:
            return 0
        self._cuts.append((Cut([], origin.stack, left_at=left_at), parameters))
        return 1 << len(self._cuts) - 1
