"""Whether a counter keeps rising. It judges by floors, so spikes and sawteeth count for nothing."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from .._record.events import BLOCK_BYTES, Sample

_BLOCKS = 4
_WARM_UP = 0.1
_FEWEST_POINTS = 12


@dataclass
class Rise:
    total: int
    """From the lowest point after warm-up to the last floor."""
    rate: float
    """For each step, over the later part of the run."""


def rise(series: list[tuple[int, int]]) -> Rise | None:
    """None unless the floor is higher in each quarter of the run, and still rising in the last."""
    if len(series) < _FEWEST_POINTS:
        return None
    start, end = series[0][0] + _WARM_UP * series[-1][0], series[-1][0]
    blocks: list[list[tuple[int, int]]] = [[] for _ in range(_BLOCKS + 1)]
    for step, value in series:
        if step >= start and end > start:
            # The last block is short, so that its floor lies at the very end.
            share = (step - start) / (end - start)
            blocks[min(int(share / 0.93 * _BLOCKS), _BLOCKS)].append((value, -step))
    if not all(blocks):
        return None
    floors = [(-step, value) for value, step in map(min, blocks)]
    gains = [later[1] - earlier[1] for earlier, later in itertools.pairwise(floors)]
    total = floors[-1][1] - floors[0][1]
    if min(gains[-2:]) <= 0 or total <= 0 or gains[-1] * 4 * _BLOCKS < total:
        return None
    return Rise(total, sum(gains[-2:]) / max(floors[-1][0] - floors[-3][0], 1))


def in_use(sample: Sample) -> int:
    host = (
        (sample.resident or 0) if sample.heap is None else sample.heap + BLOCK_BYTES * sample.blocks
    )
    return host + sum(device.allocated for device in sample.devices.values())
