"""Makes this process see edited source files, while those on disk stay as they are."""

from __future__ import annotations

import io
import linecache
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any, NoReturn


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

    def run_script(path: str) -> NoReturn:
        """Python reads a script in C, but first offers its path to the import hooks."""
        if sys._getframe().f_back is None and (text := edited(path)) is not None:
            _run_as_main(text, path)
        raise ImportError(path)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]
    io.open_code = open_code
    linecache.updatecache = update_cache  # type: ignore[assignment]
    sys.path_hooks.insert(0, run_script)


def _run_as_main(text: str, path: str) -> NoReturn:
    """Always exits, or Python would go on to run the file on disk."""
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    main = vars(sys.modules["__main__"])
    main.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    try:
        exec(_compiled(text, path), main)
    except SystemExit:
        raise
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)
    sys.exit()


def _compiled(text: str, path: str) -> CodeType:
    return compile(text, path, "exec", dont_inherit=True)


def _encoded(text: str) -> bytes:
    import tokenize

    # A declared encoding is spelled in ASCII, so it can be read before it is known.
    encoding, _ = tokenize.detect_encoding(io.BytesIO(text.encode("ascii", "replace")).readline)
    return text.encode(encoding)
