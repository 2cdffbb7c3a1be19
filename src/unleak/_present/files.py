"""Writes a rendered report to its file."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from pathlib import Path

from .._record.errors import UnleakError

# A file in a folder that we cannot change, or one that is mounted by itself into a container.
_IRREPLACEABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one move, so that a reader or a full disk never leaves half a file."""
    content = text.encode("utf-8", "backslashreplace")
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise UnleakError(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """/dev/stdout must be written through, even where it leads to a regular file."""
    named = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return named or (path.exists() and not path.is_file())


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".unleak-{os.urandom(6).hex()}.tmp")
    try:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        if error.errno not in _IRREPLACEABLE or not path.is_file():
            raise
        path.write_bytes(content)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
