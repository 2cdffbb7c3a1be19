"""Appends events to one file of a record."""

from __future__ import annotations

import json
import os

from .codec import encode

FORMAT = 1
SUFFIX = ".jsonl"
JOB_FILE = f"job{SUFFIX}"


class RecordWriter:
    """Opens the file for each event, so the program never sees a descriptor of ours.

    An event is one unbuffered write, and so survives SIGKILL.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.size = 0
        self._append({"unleak_record": FORMAT}, os.O_CREAT | os.O_EXCL)

    def write(self, event: object) -> None:
        self._append({"event": type(event).__name__, **encode(event, compact=True)})

    def _append(self, entry: dict[str, object], flags: int = 0) -> None:
        line = (json.dumps(entry, separators=(",", ":")) + "\n").encode()
        flags |= os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
        descriptor = os.open(self.path, flags, 0o600)
        try:
            self.size += len(line)
            while line:
                line = line[os.write(descriptor, line) :]
        finally:
            os.close(descriptor)
