"""Measures the examples at full size, and prints the tables that their pages quote. POSIX only.

python examples/tools/measure.py variants    the typed RNN's variants, at both shapes
python examples/tools/measure.py cost        each faulty script, plain and under unleak
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

EXAMPLES = Path(__file__).resolve().parents[1]
GIB = 1 << 30
# What --steps does, for a run without unleak.
STOP_AFTER_STEPS = """
import itertools, runpy, sys
from torch.optim.optimizer import register_optimizer_step_post_hook
last, steps = int(sys.argv[1]), itertools.count(1)
register_optimizer_step_post_hook(lambda *_: sys.exit() if next(steps) == last else None)
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@dataclass
class FullRun:
    arguments: str = "--full"
    steps: int | None = None
    limit_gib: int | None = None

    def options(self):
        if self.steps:
            return ["--steps", str(self.steps)]
        return ["--limit", f"{self.limit_gib}G"] if self.limit_gib else []


FULL_RUNS = {
    "kpi-predictor": FullRun(),
    "co-attention": FullRun(limit_gib=4),
    "typed-rnn": FullRun(),
    "seq2seq": FullRun(limit_gib=6),
    "trigger-word": FullRun("--full --fused", steps=15),
}


@dataclass
class Cost:
    cpu_seconds: float
    peak_gib: float
    output: str


def measure(name, arguments, limit_gib=None):
    """Run Python on one thread. The figures cover every process that it waits for."""
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            [sys.executable, *arguments],
            cwd=EXAMPLES / name,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if limit_gib and process.memory_info().rss > limit_gib * GIB:
                process.kill()
            time.sleep(0.05)
        usage = ended[2]
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        output.seek(0)
        return Cost(usage.ru_utime + usage.ru_stime, peak / GIB, output.read())


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def variants():
    header("Shape", "Script", "Variant", "CPU time", "Peak resident", "Held-out error")
    for shape, swap in (("500 steps of 32", []), ("32 steps of 500", ["--swap-axes"])):
        for script, variant in (
            ("faulty.py", "plain"),
            ("faulty.py", "detach-weight"),
            ("faulty.py", "linear-in-front"),
            ("repaired.py", "plain"),
        ):
            cost = measure("typed-rnn", [script, "--full", "--variant", variant, *swap])
            error = re.search(r"error ([\d.]+)", cost.output)[1]
            seconds, peak = f"{cost.cpu_seconds:.1f} s", f"{cost.peak_gib:.2f} GiB"
            row(shape, f"`{script}`", variant, seconds, peak, error)


def cost(names):
    """The table goes to standard output, and unleak's reports to standard error."""
    header("Example", "Bound", "Plain", "Under unleak", "Ratio")
    for name in names:
        run = FULL_RUNS[name]
        script = ["faulty.py", *run.arguments.split()]
        stopper = ["-c", STOP_AFTER_STEPS, str(run.steps)] if run.steps else []
        plain = measure(name, [*stopper, *script], run.limit_gib)
        with tempfile.TemporaryDirectory() as record:
            unleak = ["-m", "unleak", "run", "--quiet", "--out", record, *run.options()]
            watched = measure(name, [*unleak, *script])
        print(watched.output, file=sys.stderr, flush=True)
        row(
            name,
            f"`{' '.join(run.options())}`" if run.options() else "none",
            *(f"{each.cpu_seconds:.1f} s, {each.peak_gib:.2f} GiB" for each in (plain, watched)),
            f"{watched.cpu_seconds / plain.cpu_seconds:.2f}",
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=["variants", "cost"])
    parser.add_argument("--only", choices=FULL_RUNS, help="measure the cost of one example")
    options = parser.parse_args()
    if options.table == "variants":
        variants()
    else:
        cost([options.only] if options.only else FULL_RUNS)


if __name__ == "__main__":
    main()
