"""Turns what the user typed into a command line and an environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from .._record.control import SETTINGS_VARIABLE, Settings
from .._record.errors import UnleakError

BOOT_FOLDER = str(Path(__file__).parent.parent / "_probe" / "boot")
_NOT_PYTHON = {
    ".sh": "is a shell script: use `unleak run -- bash {}`",
    ".ipynb": "is a notebook: export it with `jupyter nbconvert --to script {}`",
}


def command_line(program: Sequence[str], cwd: Path | None = None) -> list[str]:
    """The argv for `[SCRIPT, ...]`, `["-m", MODULE, ...]` or `["--", COMMAND, ...]`."""
    if program[0] == "-m":
        return [python(), *program]
    any_command = program[0] == "--"
    words = list(program[1:] if any_command else program)
    name = words[0]
    path = os.path.join(cwd or "", name)
    if (any_command or not os.path.exists(path)) and _which(path if os.sep in name else name):
        return words
    if not name or not os.path.exists(path):
        raise UnleakError(f"{name}: {'command not found' if any_command else 'no such file'}")
    if advice := _NOT_PYTHON.get(os.path.splitext(name)[1]):
        raise UnleakError(f"{name} {advice.format(name)}")
    if any_command and not name.endswith(".py"):
        raise UnleakError(f"{name} is not a command on PATH, nor the path of an executable file")
    return [python(), *words]


def python() -> str:
    """Our own Python, unless it lacks torch, as under pipx, and the user has activated another."""
    if find_spec("torch") is None:
        return _which("python") or _which("python3") or sys.executable
    return sys.executable


def _which(name: str) -> str | None:
    import shutil  # Slow to import, and a script does not need it.

    return shutil.which(name)


def with_probe(environment: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """`environment`, such that every Python started in it loads the probe."""
    theirs = environment.get("PYTHONPATH")
    folders = (
        [entry for entry in theirs.split(os.pathsep) if entry != BOOT_FOLDER] if theirs else []
    )
    return {
        **environment,
        "PYTHONPATH": os.pathsep.join([BOOT_FOLDER, *folders]),
        SETTINGS_VARIABLE: settings.to_text(),
    }
