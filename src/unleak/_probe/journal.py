"""The probe's way into the record: adds the sources that events point into, and bounds the size."""

from __future__ import annotations

import dataclasses
import linecache
from collections.abc import Callable, Iterator
from typing import Any

from .._record.events import Blind, End, Failure, Frame, Sample, Source, Stop

_LARGEST_SOURCE = 512 << 10
_ALL_SOURCES = 2 << 20
_MOST_EVENTS = 60_000


class Journal:
    def __init__(self, sink: Callable[[object], None]) -> None:
        self._sink = sink
        self._files: set[str] = set()
        self._source_room = _ALL_SOURCES
        self._said: set[str] = set()
        self._events = 0

    def write(self, event: object) -> None:
        if isinstance(event, Blind):
            if event.what in self._said:
                return
            self._said.add(event.what)
        self._events += 1
        if self._events > _MOST_EVENTS and not isinstance(event, (Sample, Stop, Failure, End)):
            return
        if not isinstance(event, Sample):
            for file in set(_files_in(event)) - self._files:
                self.include(file)
        self._sink(event)

    def include(self, file: str) -> None:
        if file not in self._files:
            self._files.add(file)
            text = "".join(linecache.getlines(file))
            if 0 < len(text) <= min(_LARGEST_SOURCE, self._source_room):
                self._source_room -= len(text)
                self._sink(Source(file, text))


def _files_in(value: Any) -> Iterator[str]:
    if isinstance(value, Frame):
        yield value.file
    elif isinstance(value, list):
        for item in value:
            yield from _files_in(item)
    elif dataclasses.is_dataclass(value):
        yield from _files_in(list(vars(value).values()))
