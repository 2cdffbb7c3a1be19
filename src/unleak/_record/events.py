"""Events that the probe writes, in one file for each process."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass
class Process:
    pid: int
    parent: int
    host: str
    started: float
    python: str
    torch: str
    takes_requests: bool = False
    """Whether REQUEST_SIGNAL reaches the probe."""


@dataclass
class Role:
    """What the process turned out to be, once it took its first step."""

    rank: int | None = None
    world_size: int | None = None
    worker: int | None = None


@dataclass
class Device:
    """An accelerator that the program has initialised."""

    name: str
    total_bytes: int | None = None


@dataclass
class Stop:
    """The probe has raised SystemExit in the program."""

    reason: Literal["steps", "limit"]
    step: int
    device: str | None = None


@dataclass
class Failure:
    """The probe has switched itself off, and said so on standard error."""

    message: str
    step: int


@dataclass
class Inventory:
    """The largest holders at one moment."""

    reason: Literal["asked", "limit", "crash"]
    step: int
    token: str | None = None
