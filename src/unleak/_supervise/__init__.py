"""Starts the program under plain Python with the probe injected, and sees it to its end."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from .._record.control import SETTINGS_VARIABLE, Settings
from .._record.job_events import Job, JobEnd
from .._record.reader import Run, RunReader
from .._record.writer import JOB_FILE, RecordWriter
from .._version import __version__

Stream = IO[Any] | int | None


@dataclass
class Ending:
    folder: Path
    returncode: int
    """As in `subprocess`: negative for a signal. 0 after a stop by `steps`."""
    stopped_by: str | None = None

    def read(self) -> Run:
        return RunReader(self.folder).read()


def supervise(
    program: Sequence[str],
    folder: Path,
    *,
    steps: int | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
) -> Ending:
    """Run `program` (`[script, ...]`, `["-m", module, ...]` or `["--", command, ...]`).

    Its record goes into `folder`, from `folders.new_run_folder`. Streams are inherited unless
    given as files; pipes are not read.
    """
    argv = list(program[1:]) if program[0] == "--" else [sys.executable, *program]
    variables = dict(os.environ if env is None else env)
    boot = str(Path(__file__).parent.parent / "_probe" / "boot")
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [boot, variables.get("PYTHONPATH")]))
    variables[SETTINGS_VARIABLE] = Settings(str(folder), steps).to_text()
    writer = RecordWriter(str(folder / JOB_FILE))
    writer.write(
        Job(
            list(program),
            os.path.abspath(cwd or "."),
            socket.gethostname(),
            os.getpid(),
            time.time(),
            __version__,
        )
    )
    code = subprocess.call(argv, cwd=cwd, env=variables, stdin=stdin, stdout=stdout, stderr=stderr)
    writer.write(JobEnd(time.time(), *((code, None) if code >= 0 else (None, -code))))
    return Ending(folder, code)
