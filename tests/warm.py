"""Runs programs under the real probe in forks of one process that has torch imported already.

Importing torch takes far longer than most test programs do, so this makes them ten times quicker.
"""

import atexit
import json
import os
import subprocess
import sys
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from support import environment, write

from unleak._diagnose import diagnose
from unleak._record.control import SETTINGS_VARIABLE, Settings
from unleak._record.job_events import Job, JobEnd
from unleak._record.reader import Log, RunReader
from unleak._report.model import Report

# Under this file name the harness does not pass for the program's own code.
_START = """
import os, sys
sys.path.insert(0, os.path.dirname(sys.argv[1]))
exec(compile(open(sys.argv[1]).read() + "_serve()", "<harness>", "exec"), {"__name__": "__main__"})
"""


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str
    report: Report | None

    def findings(self, *severities):
        return [each for each in self.report.findings if each.severity in severities]


class WarmTorch:
    def __init__(self):
        self._server = subprocess.Popen(
            [sys.executable, "-c", _START, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment(UNLEAK_DEBUG="1"),
        )

    def run(self, folder, source, *, watched=True, steps=None):
        """Save `source` as train.py in `folder`, and run it there."""
        folder = Path(folder).resolve()
        write(folder, source)
        record = folder / f"record-{time.time_ns()}"
        record.mkdir()
        settings = Settings(str(record), steps).to_text() if watched else None
        print(json.dumps([str(folder), settings]), file=self._server.stdin, flush=True)
        status = int(self._server.stdout.readline())
        output = [(folder / name).read_text() for name in ("stdout", "stderr")]
        return Ran(status, *output, report_of(record, status) if watched else None)

    def close(self):
        self._server.communicate()


def report_of(record, status=0):
    run = RunReader(record).read()
    job = Job(["train.py"], str(record.parent), "", 0, 0.0, "", memory_bytes=16 << 30)
    run.jobs.append(Log([job, JobEnd(1.0, exit_code=status)]))
    return diagnose(run)


def _serve():
    import torch
    import torch._dynamo  # Every optimizer imports it.

    from unleak._probe import arming

    torch.set_num_threads(1)
    for line in sys.stdin:
        if not (pid := os.fork()):
            _be_the_program(*json.loads(line), arming.arm)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def _be_the_program(folder, settings, arm):
    os.chdir(folder)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.path[0], sys.argv, status = folder, ["train.py"], 0
    del sys.modules["support"]
    atexit._clear()
    if settings:
        os.environ[SETTINGS_VARIABLE] = settings
        arm()
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = os.path.join(folder, "train.py")
    try:
        exec(compile(Path("train.py").read_bytes(), main.__file__, "exec"), vars(main))
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException as error:
        sys.last_value, status = error, 1
        traceback.print_exception(error)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)
