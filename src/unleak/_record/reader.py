"""Reads a run's folder back into events, whole or while it is still being written."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import field
from pathlib import Path
from typing import Any, TypeVar

from . import events, holder_events, job_events, trace_events
from .codec import decode
from .data import dataclass
from .errors import UnleakError
from .writer import FORMAT, JOB_FILE, NOTE_SUFFIX, SUFFIX

E = TypeVar("E")
# Several times what the probe can write.
_LARGEST_FILE = 256 << 20
_LONGEST_LINE = 8 << 20
_MOST_LINES = 500_000
_MANY_RANKS = 64
_ROWS_OF_ONE_IN_MANY = 24
_SAMPLE, _TREND = b'{"event":"Sample"', b'{"event":"Trend"'
EVENTS: dict[str, Any] = {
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

    def __iter__(self) -> Iterator[object]:
        return itertools.chain.from_iterable(self._by_type.values())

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

    @property
    def has_failed(self) -> bool:
        """Whether unleak switched off in one of the processes."""
        return any(log.last(events.Failure) for log in self.processes)

    def note_loss(self, reason: str) -> None:
        """The folder became unusable, so the processes could leave no word of it themselves."""
        self.processes = self.processes or [_with_process(Log())]
        for log in self.processes:
            _note_failure(log, reason)


class RunReader:
    """Follows one run's folder. Each `read` parses only what was appended since the last."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, _FileReader] = {}

    def read(self) -> Run:
        for path in self._list():
            if path.suffix in (SUFFIX, NOTE_SUFFIX) and os.path.isfile(path):
                if path.stem not in self._files:
                    self._files[path.stem] = _FileReader(path.with_suffix(SUFFIX))
                self._files[path.stem].has_note |= path.suffix == NOTE_SUFFIX
        run = Run(str(self._folder))
        for name, reader in self._files.items():
            reader.catch_up()
            if name + SUFFIX == JOB_FILE:
                run.jobs.append(reader.log)
            elif reader.log.last(events.Process) or reader.log.last(events.Failure):
                run.processes.append(_with_process(reader.log))
        return run

    def _list(self) -> list[Path]:
        try:
            return sorted(self._folder.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise UnleakError(f"cannot read {self._folder}: {error.strerror}") from None


def read_log(path: Path) -> Log:
    """The events of one file of a record."""
    reader = _FileReader(path)
    reader.catch_up()
    return reader.log


def _note_failure(log: Log, reason: str) -> None:
    """Supply the event that a process could not write, unless it did write how it ended."""
    if not (log.last(events.End) or log.last(events.Failure)):
        sample = log.last(events.Sample)
        log.write(events.Failure(reason, sample.step if sample else 0))


def _with_process(log: Log) -> Log:
    """A probe that failed at its start has not said which process it is in."""
    if not log.last(events.Process):
        log.write(events.Process(0, 0, "", 0.0, "unknown", "unknown"))
    return log


class _FileReader:
    def __init__(self, path: Path) -> None:
        self.log = Log()
        self.has_note = False
        self._path = path
        self._offset = 0
        self._lines = 0
        self._has_header = False

    def catch_up(self) -> None:
        try:
            self._take_all(self._read_new_bytes())
            if self.has_note:
                _note_failure(self.log, self._read_note())
        except FileNotFoundError:
            return  # Deleted while the job runs: what was read before still counts.
        except OSError as error:
            raise UnleakError(f"cannot read {self._path}: {error.strerror}") from None

    def _read_new_bytes(self) -> bytes:
        size = self._path.stat().st_size if os.path.isfile(self._path) else 0
        if size > _LARGEST_FILE:
            raise UnleakError(f"{self._path} is over 256 MiB, so it is not an unleak record")
        if size <= self._offset:
            return b""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            return file.read(size - self._offset)

    def _read_note(self) -> str:
        with self._path.with_suffix(NOTE_SUFFIX).open(encoding="utf-8", errors="replace") as note:
            reason, is_whole, _ = note.read(1000).partition("\n")
        return reason if is_whole else "cannot write the record: the disk is full"

    def _take_all(self, data: bytes) -> None:
        if self._lines + data.count(b"\n") > _MOST_LINES:
            raise UnleakError(f"{self._path} has too many lines to be an unleak record")
        *whole, rest = data.split(b"\n")
        self.log.cut_off = bool(rest)
        rows_left = data.count(_SAMPLE)
        stride, skips = rows_left // _ROWS_OF_ONE_IN_MANY, False
        for line in whole:
            if stride > 1 and line.startswith(_SAMPLE):
                rows_left -= 1
                skips = rows_left > 2 and rows_left % stride > 0 and self._is_one_of_many()
            if not (skips and line.startswith((_SAMPLE, _TREND))) and line.strip():
                self._take(line)
            self._offset += len(line) + 1
            self._lines += 1

    def _is_one_of_many(self) -> bool:
        """Most of a record is rows of counters. Of a large job's, only some are read."""
        role = self.log.last(events.Role)
        return role is not None and bool(role.rank) and (role.world_size or 0) > _MANY_RANKS

    def _take(self, line: bytes) -> None:
        try:
            if len(line) > _LONGEST_LINE:
                raise ValueError("too long")
            entry = json.loads(line.removeprefix(BOM_UTF8).decode())
            if not isinstance(entry, dict):
                raise ValueError("not an event")
            if not self._has_header:
                self._check_format(entry.get("unleak_record"))
                self._has_header = True
            elif kind := EVENTS.get(str(entry.get("event"))):
                self.log.write(decode(kind, entry))
        except (ValueError, RecursionError):
            if not self._has_header:
                raise UnleakError(f"{self._path} is not an unleak record") from None
            raise UnleakError(f"{self._path} is damaged at line {self._lines + 1}") from None

    def _check_format(self, version: object) -> None:
        if type(version) is not int:
            raise ValueError("no format")
        if version > FORMAT:
            raise UnleakError(
                f"{self._path} has record format {version}, and this unleak reads up to "
                f"{FORMAT}: upgrade unleak"
            )
