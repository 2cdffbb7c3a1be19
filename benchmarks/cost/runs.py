"""Runs a workload under each tool, with all the runs of a round sharing one core.

A machine's speed drifts by more than the costs to be measured. Runs that take turns on one core,
a few milliseconds each, meet the same drift, so the ratio of their CPU times is steady. The two
runs of a pair also wait for each other, so that each does the same work at the same time.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
WORKLOADS = Path(__file__).with_name("workloads")
_LONGEST_RUN_SECONDS = 900

# By default, the luck of the heap's layout decides whether malloc returns its pages on each step.
# The page faults that follow set two plain runs up to 8% apart.
_STEADY_MACHINE = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}
_UNDER_PROFILER = """
import os, runpy, sys, torch
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
with torch.profiler.profile(profile_memory=True):
    runpy.run_path(sys.argv[0], run_name="__main__")
"""
TOOLS = {
    "plain": [],
    "unleak": ["-m", "unleak", "run", "--out", "record", "--json", "report.json"],
    "memray": ["-m", "memray", "run", "--quiet", "--follow-fork", "--output", "memray.bin"],
    "torch.profiler": ["-c", _UNDER_PROFILER],
}


@dataclass(frozen=True)
class Job:
    workload: str
    rounds: int
    leaks: bool = False
    size: int = 1

    @property
    def keeps_in_step(self) -> bool:
        return self.workload != "many_ranks"  # Its ranks would take each other's signals.

    @property
    def command(self) -> list[str]:
        script = str(WORKLOADS / f"{self.workload}.py")
        return [script, str(self.rounds), "leaking" if self.leaks else "healthy", str(self.size)]


@dataclass
class Run:
    cpu: float
    """Seconds, of all its processes."""
    output: bytes
    notes: dict[str, Any]
    """What the workload measured of itself. Empty if it was cut off."""
    report: dict[str, Any]
    record_bytes: int

    @property
    def steady_cpu(self) -> float:
        """Seconds a round, over the second half of the rounds."""
        middle, last = self.notes["marks"][4], self.notes["marks"][9]
        return float((last["cpu"] - middle["cpu"]) / (last["rounds"] - middle["rounds"]))


def together(
    job: Job, tools: Sequence[str], cpu_limit: int | None = None, expected: bytes | None = None
) -> list[Run]:
    """One run for each tool. A run whose program passes `cpu_limit` seconds is cut off.

    A watched run must print what is `expected`, by default what the first run printed.
    """
    with contextlib.ExitStack() as stack:
        folders = [(t, Path(stack.enter_context(tempfile.TemporaryDirectory()))) for t in tools]
        pipes = _crossed_pipes() if len(tools) == 2 and job.keeps_in_step else [()] * len(tools)
        starts = zip(folders, pipes, strict=True)
        processes = [_start(job, *folder, cpu_limit, ends) for folder, ends in starts]
        for process in processes:
            stack.callback(_end_group, process.pid)
        runs = [_finish(p, *folder) for p, folder in zip(processes, folders, strict=True)]
    for run in runs:
        if run.report:
            _check(job, run, runs[0].output if expected is None else expected)
    return runs


def on_each_core(tasks: Iterable[Callable[[], T]], cores: list[int]) -> list[T]:
    """Each task gets a core to itself, which the processes that it starts inherit."""
    free: SimpleQueue[int] = SimpleQueue()
    for core in cores:
        free.put(core)
    pool = ThreadPoolExecutor(len(cores), initializer=lambda: os.sched_setaffinity(0, {free.get()}))
    with pool:
        return list(pool.map(lambda task: task(), tasks))


def _crossed_pipes() -> list[tuple[int, ...]]:
    """For each of two runs, the ends from which it reads and to which it writes."""
    first, second = os.pipe(), os.pipe()
    return [(first[0], second[1]), (second[0], first[1])]


def _start(
    job: Job, tool: str, folder: Path, cpu_limit: int | None, pipes: tuple[int, ...]
) -> subprocess.Popen[bytes]:
    environment = {**os.environ, **_STEADY_MACHINE, "WORKLOAD_NOTES": "notes.json"}
    environment["WORKLOAD_PIPES"] = " ".join(map(str, pipes))
    with open(folder / "output", "wb") as output, open(folder / "errors", "wb") as errors:
        process = subprocess.Popen(
            [sys.executable, *TOOLS[tool], *job.command],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=errors,
            start_new_session=True,
            pass_fds=pipes,
        )
    for end in pipes:
        os.close(end)
    if cpu_limit:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (cpu_limit, cpu_limit))
    return process


def _finish(process: subprocess.Popen[bytes], tool: str, folder: Path) -> Run:
    started = time.monotonic()
    watchdog = threading.Timer(_LONGEST_RUN_SECONDS, _end_group, [process.pid])
    watchdog.daemon = True
    watchdog.start()
    _, status, usage = os.wait4(process.pid, 0)
    watchdog.cancel()
    if time.monotonic() - started >= _LONGEST_RUN_SECONDS:
        sys.exit(f"{process.args!r} did not end within {_LONGEST_RUN_SECONDS} s")
    process.returncode = os.waitstatus_to_exitcode(status)
    was_cut_off = process.returncode == -signal.SIGKILL and tool not in ("plain", "unleak")
    if process.returncode and not was_cut_off:
        sys.exit(f"{tool} failed:\n{(folder / 'errors').read_text()[-2000:]}")
    return Run(
        usage.ru_utime + usage.ru_stime,
        (folder / "output").read_bytes(),
        {} if was_cut_off else _read(folder / "notes.json"),
        _read(folder / "report.json"),
        sum(path.stat().st_size for path in folder.glob("record/**/*.jsonl")),
    )


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text())) if path.exists() else {}


def _check(job: Job, watched: Run, expected: bytes) -> None:
    """A cheap run counts only if it is also harmless and right."""
    if watched.output != expected:
        sys.exit(f"{job} printed something else under unleak")
    if watched.report["verdict"] != ("leak" if job.leaks else "no-leak"):
        sys.exit(f"{job} got the verdict {watched.report['verdict']}")
    if job.leaks and not watched.report["findings"][0].get("line"):
        sys.exit(f"{job} got no line")


def _end_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
