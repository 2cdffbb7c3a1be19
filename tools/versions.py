"""Runs the tests on the oldest, the usual and the newest pair of Python and torch.

    python tools/versions.py                                    every test, on every pair
    python tools/versions.py oldest newest -- tests/probe -x    what follows -- goes to pytest

Each pair gets an environment of several gigabytes, which later runs use again.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
# Name: (Python, what pip is asked for).
PAIRS = {
    "oldest": ("3.10", "torch==2.6.*"),
    "usual": ("3.11", "torch==2.13.*"),
    "newest": ("3.13", "torch"),
}
_PYTHON_VERSION = "import platform; print(platform.python_version())"
_TORCH_VERSION = "import importlib.metadata as m; print(m.version('torch'))"


class SetupFailed(Exception):
    """A pair's environment could not be made. The other pairs still run."""


@dataclass
class Row:
    pair: str
    python: str = "-"
    torch: str = "-"
    passed: int | str = "-"
    failed: int | str = "-"
    skipped: int | str = "-"
    time: str = "-"
    result: str = "ok"


def main(words: Sequence[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    options = _parse(words[:split])
    rows = []
    for name in dict.fromkeys(options.pairs or PAIRS):
        print(f"== {name}: Python {PAIRS[name][0]} with {PAIRS[name][1]}", flush=True)
        rows.append(row := Row(name))
        folder = options.envs.resolve() / name
        try:
            python = prepared(folder, *PAIRS[name], upgrade=options.upgrade)
        except (SetupFailed, OSError) as reason:
            row.result = f"not run: {reason}"
            continue
        row.python, row.torch = _ask(python, _PYTHON_VERSION), _ask(python, _TORCH_VERSION)
        run_tests(python, folder / "results.xml", words[split + 1 :], row)
    print(f"\n{table(rows)}")
    return int(any(row.result != "ok" for row in rows))


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pairs", nargs="*", metavar="PAIR", help=f"{', '.join(PAIRS)}; default all")
    parser.add_argument(
        "--envs",
        type=Path,
        default=ROOT / ".versions",
        metavar="DIR",
        help="where the environments are kept; default .versions",
    )
    parser.add_argument("--upgrade", action="store_true", help="look for a newer torch")
    options = parser.parse_args(words)
    if unknown := [name for name in options.pairs if name not in PAIRS]:
        parser.error(f"{unknown[0]} is not a pair: choose from {', '.join(PAIRS)}")
    return options


def prepared(folder: Path, version: str, torch: str, *, upgrade: bool) -> Path:
    """The Python of an environment that holds `torch`, this checkout and its test tools."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not _is_version(python, version):
        if folder.exists() and any(folder.iterdir()) and not (folder / "pyvenv.cfg").exists():
            raise SetupFailed(f"{folder} holds something else")
        _step("make the environment", find_python(version), "-m", "venv", "--clear", folder)
        (folder / ".gitignore").write_text("*\n")
    stamp = folder / "installed-for"
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    wanted = f"{torch}\n{ROOT}\n{project}\n".encode()
    if upgrade or not stamp.exists() or stamp.read_bytes() != wanted:
        stamp.unlink(missing_ok=True)
        install = (python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
        _step(f"install {torch}", *install, *["--upgrade"] * upgrade, torch)
        # Named again, so that no other package replaces it.
        chosen = f"torch=={_ask(python, _TORCH_VERSION)}"
        _step("install unleak and its test tools", *install, chosen, "-e", f"{ROOT}[dev]")
        stamp.write_bytes(wanted)
    return python


def find_python(version: str) -> str:
    # Each is asked, since a pyenv shim is on PATH even for a version that is not selected.
    for candidate in filter(None, _candidates(version)):
        if _is_version(candidate, version):
            return candidate
    raise SetupFailed(f"no Python {version} on PATH or in pyenv")


def _candidates(version: str) -> Iterator[str | None]:
    yield from map(shutil.which, (f"python{version}", "python3", "python"))
    if launcher := shutil.which("py"):
        yield _output(launcher, f"-{version}", "-c", "import sys; print(sys.executable)")
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    installed = pyenv.glob(f"versions/{version}.*/bin/python")
    patches = {path: path.parent.parent.name.rpartition(".")[2] for path in installed}
    releases = [path for path, patch in patches.items() if patch.isdigit()]
    yield from map(str, sorted(releases, key=lambda path: -int(patches[path])))


def _is_version(python: str | Path, version: str) -> bool:
    return _ask(python, _PYTHON_VERSION).startswith(f"{version}.")


def run_tests(python: Path, results: Path, arguments: Sequence[str], row: Row) -> None:
    results.unlink(missing_ok=True)
    # As if activated. Without bytecode, each of the many programs would compile unleak anew.
    environment = {**os.environ, "PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()])}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    began = time.monotonic()
    command = [str(python), "-m", "pytest", f"--junitxml={results}", *arguments]
    status = subprocess.call(command, cwd=ROOT, env=environment)
    row.time = "{}:{:02}".format(*divmod(round(time.monotonic() - began), 60))
    if results.exists():
        counts = Counter(map(_outcome, ElementTree.parse(results).iterfind(".//testcase[@name]")))
        row.passed, row.failed, row.skipped = counts["passed"], counts["failed"], counts["skipped"]
    if status:
        row.result = "FAILED" if status == 1 else f"FAILED: pytest ended with status {status}"


def _outcome(case: ElementTree.Element) -> str:
    marks = {child.tag for child in case}
    return (
        "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"
    )


def table(rows: Sequence[Row]) -> str:
    lines = [list(Row.__annotations__), *([str(cell) for cell in astuple(row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _step(goal: str, *command: str | Path) -> None:
    print(f"   {goal}", flush=True)
    if subprocess.call([str(word) for word in command]):
        raise SetupFailed(f"could not {goal}")


def _ask(python: str | Path, code: str) -> str:
    return _output(str(python), "-c", code)


def _output(*command: str) -> str:
    """Empty if the command fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError:
        return ""
    return "" if done.returncode else done.stdout.strip()


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
