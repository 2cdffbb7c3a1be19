"""Notes the files that this process writes or deletes."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from .protocol import Write, note

_WRITING = os.O_WRONLY | os.O_RDWR
_MOST_NOTES = 10_000


class Watcher:
    def __init__(self, folder: str, started_ns: int) -> None:
        self._folder = folder
        self._started_ns = started_ns
        self._noted: set[tuple[str, str]] = set()

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & _WRITING:
                self._note("written", arguments[0])
        elif event == "os.rename":
            self._note("written", arguments[1])
            self._note_removal(arguments[0], arguments[2])
        elif event == "os.remove":
            self._note_removal(*arguments)
        elif event in ("os.truncate", "sqlite3.connect"):
            self._note("written", arguments[0])
        elif event == "os.mkdir":
            # Native code writes unseen, but mostly into a folder that the program asked for.
            self._note("folder", arguments[0])

    def watch_torch(self, torch: Any) -> None:
        """`torch.save` opens its file in C++, where no audit event is raised."""
        open_writer = getattr(torch.serialization, "_open_zipfile_writer", None)

        def open_and_note(target: object) -> object:
            self._note("written", target)
            return open_writer(target)  # type: ignore[misc]

        if open_writer:
            torch.serialization._open_zipfile_writer = open_and_note

    def _note_removal(self, path: Any, folder: int) -> None:
        """Only for a file from before the run: the program's own temporary files don't matter."""
        with contextlib.suppress(OSError, TypeError, ValueError):
            status = os.lstat(path, dir_fd=folder if folder >= 0 else None)
            if status.st_ctime_ns < self._started_ns:
                name = f"/proc/self/fd/{folder}"
                inside = os.readlink(name) if folder >= 0 and os.path.islink(name) else ""
                self._note("deleted", os.path.join(inside, os.fsdecode(path)))

    def _note(self, kind: Any, target: object) -> None:
        if not isinstance(target, (str, bytes, os.PathLike)) or len(self._noted) >= _MOST_NOTES:
            return
        with contextlib.suppress(OSError, ValueError):
            path = os.path.abspath(os.fsdecode(target))
            if (kind, path) not in self._noted and not path.startswith(self._folder):
                self._noted.add((kind, path))
                note(self._folder, Write(kind, path))
