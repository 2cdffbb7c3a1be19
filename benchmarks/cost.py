"""What `unleak run` costs on healthy runs: CPU time of all processes, over a plain run's.

    python benchmarks/cost.py [--pairs 5] [--seconds 15] [WORKLOAD...]

The two runs of a pair go at the same time, so that a machine whose speed drifts slows both alike.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import unleak

WORKLOADS = {path.stem: path for path in sorted(Path(__file__).with_name("workloads").glob("*.py"))}
TARGET = 1.10
CALIBRATION_STEPS = 40


def start(*command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, *map(str, command)], **pipes)


def finish(process):
    """Its output, and the CPU seconds of it and of every process that it waited for."""
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"{process.args} failed")
    return output, usage.ru_utime + usage.ru_stime


def steps_for(script, seconds):
    runs = [start(script, steps) for steps in (1, 1 + CALIBRATION_STEPS)]
    setup, longer = (finish(run)[1] for run in runs)
    steps = round(CALIBRATION_STEPS * (seconds - setup) / max(longer - setup, 0.2))
    return round(steps * (seconds - setup) / (finish(start(script, steps))[1] - setup))


def measure_pair(script, steps):
    with tempfile.TemporaryDirectory() as folder:
        runs = start(script, steps), start("-m", "unleak", "run", "--out", folder, script, steps)
        (plain_output, plain), (watched_output, watched) = map(finish, runs)
    if watched_output != plain_output:
        sys.exit(f"{script.name} printed something else under unleak")
    return plain, watched


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload {min(unknown)}; choose from {', '.join(WORKLOADS)}")
    compileall.compile_dir(unleak.__path__[0], quiet=1)  # As installing it would.
    missed = False
    print(f"{'workload':14}{'steps':>7}{'plain':>9}{'median':>9}  range")
    for name in options.workloads or WORKLOADS:
        steps = steps_for(WORKLOADS[name], options.seconds)
        pairs = [measure_pair(WORKLOADS[name], steps) for _ in range(options.pairs)]
        ratios = [watched / plain for plain, watched in pairs]
        plain, median = statistics.median(pair[0] for pair in pairs), statistics.median(ratios)
        spread = f"{min(ratios):.3f} to {max(ratios):.3f}"
        print(f"{name:14}{steps:7}{plain:7.1f} s{median:8.3f}x  {spread}", flush=True)
        missed |= median > TARGET
    return missed


if __name__ == "__main__":
    sys.exit(main())
