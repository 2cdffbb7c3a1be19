"""Brings the examples' pages up to date: their reports, diffs and plots.

Each `console` block of a page starts with a command. It is run, and the block gets what it printed.
"""

import argparse
import difflib
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1]
CONSOLE_BLOCK = re.compile(r"^```console\n\$ (unleak run .+)\n(?s:.*?)^```$", re.MULTILINE)
DIFF_BLOCK = re.compile(r"^```diff\n(?s:.*?)^```$", re.MULTILINE)
# With the default optimizer, this one crashes before there is anything to plot.
PLOT_ARGUMENTS = {"trigger-word": " --fused"}
MIB = 1 << 20


@functools.cache
def run(folder, command):
    """What the command prints, without this machine's paths, and its JSON report."""
    print(f"{folder.name}: {command}", flush=True)
    _, verb, *arguments = shlex.split(command)
    with tempfile.TemporaryDirectory() as scratch:
        for script in folder.glob("*.py"):
            shutil.copy(script, scratch)
        output = subprocess.run(
            [sys.executable, "-m", "unleak", verb, "--json", "report.json", *arguments],
            cwd=scratch,
            env={**os.environ, "OMP_NUM_THREADS": "1", "COLUMNS": "80", "NO_COLOR": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ).stdout
        saved = Path(scratch, "report.json")
        if not saved.exists():
            sys.exit(f"{command} wrote no report:\n{output}")
        for place in (os.path.realpath(scratch), scratch, sysconfig.get_path("purelib")):
            output = output.replace(place + os.sep, "")
        return output, json.loads(saved.read_text(encoding="utf-8"))


def diff_block(folder):
    faulty, repaired = (
        (folder / name).read_text(encoding="utf-8").splitlines()
        for name in ("faulty.py", "repaired.py")
    )
    lines = difflib.unified_diff(faulty, repaired, "faulty.py", "repaired.py", n=2, lineterm="")
    return "\n".join(["```diff", *map(str.rstrip, lines), "```"])


def plot(folder):
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    course, peaks = figure.subplots(ncols=2, width_ratios=[3, 1])
    arguments = PLOT_ARGUMENTS.get(folder.name, "")
    for name, colour, dashes in (("faulty", "#d55e00", "-"), ("repaired", "#0072b2", "--")):
        _, report = run(folder, f"unleak run --quiet {name}.py{arguments}")
        timelines = {timeline["counter"]: timeline for timeline in report["timelines"]}
        line = timelines.get("allocated") or timelines.get("heap") or timelines["resident"]
        sizes = [size / MIB for size in line["low"]]
        course.plot(line["steps"], sizes, dashes, color=colour, label=f"{name}.py{arguments}")
        peaks.bar_label(peaks.bar(name, report["peak"]["bytes"] / MIB, color=colour), fmt="%.1f")
    course.set(title="All memory in use between steps", xlabel="Step", xlim=(0, None))
    course.xaxis.get_major_locator().set_params(integer=True)
    course.legend(loc="lower right", frameon=False)
    peaks.set(title="Peak in tensors")
    for axes in (course, peaks):
        axes.set(ylabel="MiB", ylim=(0, 1.15 * axes.get_ylim()[1]))
        axes.spines[["top", "right"]].set_visible(False)
    # The same picture then gives the same file.
    with matplotlib.rc_context({"svg.hashsalt": "unleak", "svg.fonttype": "none"}):
        figure.savefig(folder / "memory.svg", metadata={"Date": None, "Creator": None})


def regenerate(folder, small):
    def console_block(block):
        if small and "--full" in block[1]:
            return block[0]
        return f"```console\n$ {block[1]}\n{run(folder, block[1])[0].strip()}\n```"

    page = folder / "README.md"
    text = CONSOLE_BLOCK.sub(console_block, page.read_text(encoding="utf-8"))
    text = DIFF_BLOCK.sub(lambda _: diff_block(folder), text)
    page.write_text(text, encoding="utf-8", newline="\n")
    plot(folder)


def main():
    names = sorted(script.parent.name for script in EXAMPLES.glob("*/faulty.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=names, help="regenerate one example")
    parser.add_argument("--small", action="store_true", help="keep the full-size reports")
    options = parser.parse_args()
    for name in [options.only] if options.only else names:
        regenerate(EXAMPLES / name, options.small)


if __name__ == "__main__":
    main()
