"""`unleak explain`."""

from __future__ import annotations

import os

import click
from rich.console import Console

from .._explain.lesson import load
from .._explain.terminal import show_codes, show_lesson


@click.command("explain")
@click.argument("code", required=False)
def command(code: str | None) -> None:
    """Explain a finding's code, with a small example and its cure.

    CODE is the word in brackets in a report, such as carried-graph. Leave it out to list them all.
    """
    console = Console(color_system=None if os.environ.get("NO_COLOR") else "auto")
    if code is None:
        show_codes(console)
    else:
        show_lesson(load(code), console)
