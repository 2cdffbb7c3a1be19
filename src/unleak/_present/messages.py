"""Single lines from unleak itself, and the rule that keeps other people's text harmless."""

from __future__ import annotations

import contextlib
import sys


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows and never obeys them."""
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() else " " if letter == "\t" else ascii(letter)[1:-1]
        for letter in text
    )


def say(message: str) -> None:
    """One line on standard error. A closed or full one is no reason to fail."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError, ValueError):
            sys.stderr.write(f"unleak: {printable(message)}\n")
            sys.stderr.flush()
