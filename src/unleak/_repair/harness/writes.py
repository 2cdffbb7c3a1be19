"""Notes the files that this process writes or deletes."""

from __future__ import annotations

import builtins
import contextlib
import io
import os
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from .protocol import Write, note

_WRITING = os.O_WRONLY | os.O_RDWR
_MOST_NOTES = 10_000


class Watcher:
    def __init__(self, folder: str, started_ns: int) -> None:
        self._folder = folder
        self._started_ns = started_ns
        self._noted: set[tuple[str, str]] = set()

    def install(self) -> None:
        """Not an audit hook, which would also run on each `id()` and so slow the probe down."""

        def on_open(file: object = None, mode: str = "r", *_: object, **__: object) -> None:
            if set(mode) & set("wax+"):
                self._note("written", file)

        def on_os_open(path: object = None, flags: int = 0, *_: object, **__: object) -> None:
            if flags & _WRITING:
                self._note("written", path)

        def on_move(src: object = None, dst: object = None, **__: object) -> None:
            self._note("written", dst)
            self._note_removal(src, None)

        def on_remove(path: object = None, dir_fd: int | None = None) -> None:
            self._note_removal(path, dir_fd)

        def on_mkdir(path: object = None, *_: object, **__: object) -> None:
            # Native code writes unseen, but mostly into a folder that the program asked for.
            self._note("folder", path)

        _precede(io, "open", on_open)
        builtins.open = io.open
        for name, notice in (
            ("open", on_os_open), ("rename", on_move), ("replace", on_move),
            ("remove", on_remove), ("unlink", on_remove), ("mkdir", on_mkdir),
        ):  # fmt: skip
            _precede(os, name, notice)

    def watch_torch(self) -> None:
        """`torch.save` opens its file in C++."""
        from ..._probe.internals import SAVE_ENTRY

        if hasattr(*SAVE_ENTRY):
            _precede(*SAVE_ENTRY, partial(self._note, "written"))

    def _note_removal(self, path: Any, dir_fd: int | None) -> None:
        """Only for a file from before the run: the program's own temporary files don't matter."""
        with contextlib.suppress(OSError, TypeError, ValueError):
            status = os.lstat(path, dir_fd=dir_fd)
            if status.st_ctime_ns < self._started_ns:
                link = f"/proc/self/fd/{dir_fd}"
                inside = os.readlink(link) if os.path.islink(link) else ""
                self._note("deleted", os.path.join(inside, os.fsdecode(path)))

    def _note(self, kind: Any, target: object) -> None:
        if not isinstance(target, (str, bytes, os.PathLike)) or len(self._noted) >= _MOST_NOTES:
            return
        with contextlib.suppress(OSError, ValueError):
            path = os.path.abspath(os.fsdecode(target))
            if (kind, path) not in self._noted and not path.startswith(self._folder):
                self._noted.add((kind, path))
                note(self._folder, Write(kind, path))


class _Preceded:
    """An object, since a function stored on a class would be bound where a builtin is not."""

    def __init__(self, module: Any, name: str, notice: Callable[..., None]) -> None:
        original = getattr(module, name)
        update_wrapper(self, original)
        self.__module__ = module.__name__
        self._name, self._original, self._notice = name, original, notice

    def __reduce__(self) -> str:
        """Pickled by name, as a function is: `pool.map(os.remove, paths)` must work."""
        return self._name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(TypeError):  # The original words that error better.
            self._notice(*args, **kwargs)
        return self._original(*args, **kwargs)


def _precede(module: Any, name: str, notice: Callable[..., None]) -> None:
    original = getattr(module, name)
    preceded = _Preceded(module, name, notice)
    setattr(module, name, preceded)
    if original in os.supports_dir_fd:
        os.supports_dir_fd.add(preceded)
