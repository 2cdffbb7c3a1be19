"""Reads a run's folder back into events, whole or while it is still being written."""

from __future__ import annotations

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from . import events, holder_events, job_events, trace_events
from .codec import decode
from .errors import UnleakError
from .writer import FORMAT, JOB_FILE, SUFFIX

E = TypeVar("E")
LARGEST_FILE = 256 << 20
_MANY_RANKS = 64
_ROWS_OF_ONE_IN_MANY = 24
_SAMPLE, _TREND = b'{"event":"Sample"', b'{"event":"Trend"'
_EVENTS: dict[str, Any] = {
    name: kind
    for module in (events, holder_events, job_events, trace_events)
    for name, kind in vars(module).items()
    if dataclasses.is_dataclass(kind)
}


class Log:
    """The events of one file, by type and in the order they were written."""

    def __init__(self, entries: Iterable[object] = ()) -> None:
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        self.cut_off = False
        for event in entries:
            self.write(event)

    def write(self, event: object) -> None:
        self._by_type[type(event)].append(event)

    def all(self, kind: type[E]) -> list[E]:
        return self._by_type[kind]

    def last(self, kind: type[E]) -> E | None:
        return next(reversed(self.all(kind)), None)


@dataclass
class Run:
    """One job: a log for each machine's supervisor, and one for each process that used torch."""

    folder: str | None = None
    jobs: list[Log] = field(default_factory=list)
    processes: list[Log] = field(default_factory=list)


class RunReader:
    """Follows one run's folder. Each `read` parses only what was appended since the last."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[Path, _FileReader] = {}

    def read(self) -> Run:
        for path in sorted(self._folder.glob(f"*{SUFFIX}")):
            self._files.setdefault(path, _FileReader(path)).catch_up()
        run = Run(str(self._folder))
        for path, reader in self._files.items():
            if path.name == JOB_FILE:
                run.jobs.append(reader.log)
            elif reader.log.last(events.Process):
                run.processes.append(reader.log)
        return run


def read_log(path: Path) -> Log:
    """The events of one file of a record."""
    reader = _FileReader(path)
    reader.catch_up()
    return reader.log


class _FileReader:
    def __init__(self, path: Path) -> None:
        self.log = Log()
        self._path = path
        self._offset = 0
        self._lines = 0

    def catch_up(self) -> None:
        try:
            if self._path.stat().st_size > LARGEST_FILE:
                raise UnleakError(f"{self._path} is over 256 MiB, so it is not an unleak record")
            with self._path.open("rb") as file:
                file.seek(self._offset)
                data = file.read()
        except OSError as error:
            raise UnleakError(f"cannot read {self._path}: {error.strerror}") from None
        *whole, rest = data.split(b"\n")
        self.log.cut_off = bool(rest)
        rows_left = data.count(_SAMPLE)
        stride, skips = rows_left // _ROWS_OF_ONE_IN_MANY, False
        for line in whole:
            self._offset += len(line) + 1
            self._lines += bool(line.strip())
            if stride > 1 and line.startswith(_SAMPLE):
                rows_left -= 1
                skips = rows_left > 2 and rows_left % stride > 0 and self._is_one_of_many()
            if not (skips and line.startswith((_SAMPLE, _TREND))) and line.strip():
                self._take(line)

    def _is_one_of_many(self) -> bool:
        """Most of a record is rows of counters. Of a large job's, only some are read."""
        role = self.log.last(events.Role)
        return role is not None and bool(role.rank) and (role.world_size or 0) > _MANY_RANKS

    def _take(self, line: bytes) -> None:
        try:
            entry = json.loads(line.decode("utf-8-sig") if self._lines == 1 else line.decode())
            if not isinstance(entry, dict):
                raise ValueError("not an event")
            if self._lines == 1:
                self._check_format(entry.get("unleak_record"))
            elif kind := _EVENTS.get(str(entry.get("event"))):
                self.log.write(decode(kind, entry))
        except (ValueError, RecursionError):
            problem = f"is damaged at line {self._lines}"
            if self._lines == 1:
                problem = "is not an unleak record"
            raise UnleakError(f"{self._path} {problem}") from None

    def _check_format(self, version: object) -> None:
        if type(version) is not int:
            raise ValueError("no format")
        if version > FORMAT:
            raise UnleakError(
                f"{self._path} has record format {version}, and this unleak reads up to "
                f"{FORMAT}: upgrade unleak"
            )
