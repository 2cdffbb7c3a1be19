"""Appends events to one file of a record."""

from __future__ import annotations

import contextlib
import json
import os

from .codec import encode

FORMAT = 1
SUFFIX = ".jsonl"
NOTE_SUFFIX = ".failed"
JOB_FILE = f"job{SUFFIX}"
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


class RecordWriter:
    """Opens the file for each event, so the program never sees a descriptor of ours.

    An event is one unbuffered write, and so survives SIGKILL.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._append({"unleak_record": FORMAT}, os.O_CREAT | os.O_EXCL)

    def write(self, event: object) -> None:
        self._append({"event": type(event).__name__, **encode(event, compact=True)})

    def _append(self, entry: dict[str, object], flags: int = 0) -> None:
        line = (json.dumps(entry, separators=(",", ":")) + "\n").encode()
        descriptor, written = os.open(self._path, _APPEND | flags, 0o600), 0
        try:
            while written < len(line):
                written += os.write(descriptor, line[written:])
        except OSError:
            # Half a line would be taken for damage if the disk had room for another later.
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
            raise
        finally:
            os.close(descriptor)


def leave_note(path: str, reason: str) -> None:
    """Say beside the file at `path` why it ends early. A full disk still takes an empty file."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path.removesuffix(SUFFIX) + NOTE_SUFFIX, _APPEND | os.O_CREAT, 0o600)
        with open(descriptor, "w", encoding="utf-8") as note:
            note.write(f"{reason}\n")
