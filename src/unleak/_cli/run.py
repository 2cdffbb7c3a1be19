"""`unleak run`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from .._diagnose import diagnose
from .._record.folders import new_run_folder
from .._supervise import supervise
from .outputs import Outputs, output_options
from .program import ProgramCommand
from .status import ExitStatus


@click.command("run", cls=ProgramCommand)
@click.option("--steps", type=click.IntRange(min=1), metavar="N")
@click.option("--out", metavar="DIR")
@click.option("--quiet", is_flag=True)
@output_options
def command(
    program: list[str], steps: int | None, out: str | None, quiet: bool, outputs: Outputs
) -> None:
    """Run a program and say what holds its memory."""
    ending = supervise(program, new_run_folder(Path(out or ".unleak")), steps=steps)
    report = diagnose(ending.read())
    outputs.emit(report, sys.stderr)
    sys.exit(ending.returncode or (ExitStatus.FINDINGS if outputs.fails(report) else 0))
