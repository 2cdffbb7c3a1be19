"""One stretch of traced operators: feeds the ledger, and notes what the operators reveal."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..._record.trace_events import Convolutions, LoopBound, SliceWrites, WeightCopy
from ..objects.values import loop_bounds
from ..runtime.caps import MOST_CACHED
from ..torch import internals, torch
from .attention import follow_scores
from .flow import GradientFlow
from .ledger import NOWHERE, Entry, Ledger, Origin
from .origins import Names, Origins

_COPYING = {"cat", "stack", "clone", "_to_copy", "copy_", "constant_pad_nd"}
_BLOW_UP = 8  # A result so many times its inputs comes from broadcasting.
_RECENT = 16  # Storages. A temporary's inputs were made just before it.
_SMALLEST_TEMPORARY = 1 << 16  # Smaller ones are too many, and never the cause of a peak.
_TURNS_OF_A_LOOP = 8  # A line that makes so many in one step is in an inner loop.


@dataclass
class _Operator:
    name: str
    writes: bool
    is_view: bool


class Window:
    def __init__(self, ledger: Ledger, names: Names, flow: GradientFlow, steps: int) -> None:
        self.first_step, self.last_step = ledger.step, ledger.step + steps - 1
        self.operators = 0
        self.names = names
        self.besides = 0
        self.update_times: list[int] = []
        self.update_high: dict[str, int] = {}
        self.backward_times: list[int] = []
        self.missed_backward = self.was_cut_off = False
        self.backward_is_open = False
        """Nothing has shown yet that the last pass came to its end."""
        self.loss_graphs: set[int] = set()
        self.last_writes: dict[tuple[int, ...], tuple[Origin, bool]] = {}
        """By the shape that was written in place: where, and whether it is a parameter."""
        self.bounds: dict[tuple[str, int], LoopBound] = {}
        self.slice_writes: dict[int, SliceWrites] = {}
        self.weight_copies: dict[Origin, WeightCopy] = {}
        self._convolution: Origin | None = None
        self._convolution_shapes: set[tuple[int, ...]] = set()
        self._steps_with_new_shapes: set[int] = set()
        self._ledger, self._flow, self._origins = ledger, flow, Origins(names)
        self._operators: dict[int, _Operator] = {}

    @property
    def checkpointed(self) -> bool:
        return self._origins.met_checkpoint

    def observe(
        self, function: Any, arguments: Iterable[Any], result: Any, frame: FrameType
    ) -> None:
        self.operators += 1
        operator = self._operators.get(id(function))
        if operator is None:
            operator = _Operator(*internals.describe_operator(function))
            self._operators[id(function)] = operator
        if operator.is_view and operator.name not in ("lift_fresh", "detach"):
            return
        backward = internals.in_backward()
        phase = "backward" if backward else ""
        origin = self._origins.at(frame, operator.name, self._ledger.call, phase)
        # What backward reads and the ledger lacks was saved before the tracing began.
        inputs = self._entries(arguments, NOWHERE if backward else origin)
        before = self._ledger.time
        outputs = self._entries((result,), origin)
        recording = torch.is_grad_enabled() and any(each.requires_grad for each, _ in inputs)
        for _, entry in inputs:
            entry.last_read = self._ledger.step
            entry.read_in_backward |= backward
        for _, entry in inputs + outputs if recording else ():
            entry.in_graph |= entry.role is None
        if backward:
            return
        if operator.name in ("lift_fresh", "detach", "_local_scalar_dense"):
            self._flow.cross_the_border(operator.name == "lift_fresh", inputs, origin)
            return
        self._flow.carry(operator.name, inputs, outputs, origin, recording)
        if operator.writes and inputs:
            self._note_write(operator.name, inputs, origin, recording)
        if operator.name in _COPYING:
            sources = frozenset().union(*({e.born} | e.sources for _, e in inputs[:16]))
            for _, entry in outputs:
                entry.sources = frozenset(sorted(sources)[:32])
        made = [entry for _, entry in outputs if entry.born > before]
        self._note_sizes(inputs, made)
        follow_scores(operator.name, inputs, made)
        if recording:
            self._note_turn(origin, frame)
        if operator.name.startswith("conv") and inputs and inputs[0][1].device == "cpu":
            self._note_convolution(inputs[0][0], origin)
        elif operator.name in ("_cudnn_rnn", "_cudnn_rnn_flatten_weight") and outputs:
            self._note_flat_weights(outputs[-1][1], before, origin)

    def convolutions(self) -> Convolutions | None:
        if self._convolution is None:
            return None
        steps = self._ledger.step - self.first_step
        return Convolutions(self._convolution.stack, steps, len(self._steps_with_new_shapes))

    def _entries(self, values: Iterable[Any], origin: Origin) -> list[tuple[Any, Entry]]:
        found = []
        for value in values:
            if isinstance(value, torch.Tensor):
                if (entry := self._ledger.note(value, origin)) is not None:
                    found.append((value, entry))
                    if entry.role is None and type(value) is torch.nn.Parameter:
                        self._note_parameter(value, entry)
            elif type(value) in (list, tuple) and value and type(value[0]) is not int:
                found += self._entries(value, origin)
        return found

    def _note_parameter(self, parameter: Any, entry: Entry) -> None:
        """One that was made after the window opened, unless it only wraps a computed value."""
        if not entry.recorded:
            entry.role, entry.in_graph = "parameters", parameter.requires_grad
            self._flow.mark(parameter, entry)

    def _note_write(
        self, name: str, inputs: list[tuple[Any, Entry]], origin: Origin, recording: bool
    ) -> None:
        tensor, target = inputs[0]
        for _, entry in inputs if name.startswith("_foreach") else inputs[:1]:
            if len(self.last_writes) < MOST_CACHED and (entry.recorded or entry.parameters):
                self.last_writes[tuple(sorted(entry.shape))] = origin, entry.role == "parameters"
        is_slice = tensor.numel() * tensor.element_size() * 2 <= target.bytes
        if recording and is_slice and len(self.slice_writes) < MOST_CACHED:
            dtype = str(target.dtype).removeprefix("torch.")
            fresh = SliceWrites(origin.stack, 0, dtype, list(target.shape), target.bytes)
            self.slice_writes.setdefault(target.born, fresh).writes += 1

    def _note_sizes(self, inputs: list[tuple[Any, Entry]], made: list[Entry]) -> None:
        """Mark what is blown up from small inputs, and later reduced to a small result."""
        if not inputs or not made:
            return
        largest = max(entry.bytes for entry in made)
        blown = [entry for _, entry in inputs if entry.grown_from is not None]
        if largest * _BLOW_UP <= max((entry.bytes for entry in blown), default=0):
            for entry in blown:
                for each in self._with_forerunners(entry):
                    each.reduced_to = largest
        if largest < _SMALLEST_TEMPORARY or any(e.role == "parameters" for _, e in inputs):
            return
        seed = max(entry.grown_from or entry.bytes for _, entry in inputs)
        if seed * _BLOW_UP <= largest and seed > 64:
            for entry in made:
                entry.grown_from = seed

    def _with_forerunners(self, last: Entry) -> list[Entry]:
        """`last` and the blown-up temporaries that it was computed from."""
        newest = list(itertools.islice(reversed(self._ledger.entries.values()), _RECENT))
        recent = newest + self._ledger.high[last.device].freed_since[-_RECENT:]
        alike = [each for each in recent if each.grown_from == last.grown_from]
        return [last, *(each for each in alike if last.born - each.born < _RECENT)]

    def _note_turn(self, origin: Origin, frame: FrameType) -> None:
        if origin.step != self._ledger.step:
            origin.step, origin.made_in_step = self._ledger.step, 0
        origin.made_in_step += 1
        if origin.made_in_step == _TURNS_OF_A_LOOP:
            for bound in loop_bounds(frame):
                self.bounds[bound.loop.file, bound.loop.line] = bound

    def _note_convolution(self, tensor: Any, origin: Origin) -> None:
        self._convolution = self._convolution or origin
        if (shape := tuple(tensor.shape)) not in self._convolution_shapes:
            self._convolution_shapes.add(shape)
            self._steps_with_new_shapes.add(self._ledger.step)

    def _note_flat_weights(self, flat: Entry, before: int, origin: Origin) -> None:
        if flat.born > before and origin.module is not None:
            autocast = flat.dtype in (torch.float16, torch.bfloat16)
            elements = flat.bytes // flat.dtype.itemsize
            self.weight_copies[origin] = WeightCopy(
                origin.stack, origin.module, elements, flat.bytes, flat.device, autocast
            )
