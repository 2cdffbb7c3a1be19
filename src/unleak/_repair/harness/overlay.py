"""Makes this process see edited source files, while those on disk stay as they are."""

from __future__ import annotations

import io
import linecache
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any


def install(texts: dict[str, str]) -> None:
    """`texts` holds the edited source of each file, by real path."""
    plain_get_code, plain_open_code = SourceFileLoader.get_code, io.open_code
    plain_update_cache = linecache.updatecache

    def edited(path: str) -> str | None:
        return texts.get(os.path.realpath(path))

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        """For imports. A cached .pyc is neither read nor written."""
        text = edited(loader.path)
        return plain_get_code(loader, name) if text is None else _compiled(text, loader.path)

    def open_code(path: str) -> Any:
        """For runpy, which starts the script in a spawned process."""
        text = edited(path)
        return plain_open_code(path) if text is None else io.BytesIO(_encoded(text))

    def update_cache(path: str, module_globals: Any = None) -> list[str]:
        """For tracebacks, `inspect` and the probe."""
        text = edited(path) if path else None
        if text is None:
            return plain_update_cache(path, module_globals)
        lines = io.StringIO(text, newline=None).readlines()
        linecache.cache[path] = (len(text), None, lines, path)
        return lines

    def run_script(event: str, arguments: tuple[Any, ...]) -> None:
        """Python reads a script in C, so the edited one is run here, just before, in its place."""
        if event == "cpython.run_file" and (text := edited(arguments[0])) is not None:
            path = arguments[0]
            main = vars(sys.modules["__main__"])
            main.update(__file__=path, __cached__=None)
            main["__loader__"] = SourceFileLoader("__main__", path)
            exec(_compiled(text, path), main)
            sys.exit()

    run_script.__cantrace__ = True  # type: ignore[attr-defined]
    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]
    io.open_code = open_code
    linecache.updatecache = update_cache  # type: ignore[assignment]
    sys.addaudithook(run_script)


def _compiled(text: str, path: str) -> CodeType:
    return compile(text, path, "exec", dont_inherit=True)


def _encoded(text: str) -> bytes:
    import tokenize

    # A declared encoding is spelled in ASCII, so it can be read before it is known.
    encoding, _ = tokenize.detect_encoding(io.BytesIO(text.encode("ascii", "replace")).readline)
    return text.encode(encoding)
