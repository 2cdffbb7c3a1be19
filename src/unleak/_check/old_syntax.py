"""Rewrites what old PyTorch code holds and Python no longer parses, keeping each line in place."""

from __future__ import annotations

import re
import textwrap

# What the keyword argument `async=` becomes, for the legacy rule to find in the tree.
ASYNC_ARGUMENT = "async_in_old_code"

_BEFORE_STATEMENT = r"[ \t]*(?:(?:if|elif|else|for)\b[^\n:]*:[ \t]*|\w[^\n;]*;[ \t]*)?"
_REWRITES = (
    (re.compile(r"\basync(?=[ \t]*=(?!=))"), ASYNC_ARGUMENT),
    (re.compile(rf"^({_BEFORE_STATEMENT})print[ \t]+(?:>>|(?![ \t(=]))", re.M), r"\1_ = "),
    (re.compile(r"^([ \t]*)_ = (?=$|#)", re.M), r"\1pass "),
    (re.compile(r"^([ \t]*except (?:[\w.]+|\([\w., ]+\))), *(\w+):", re.M), r"\1 as \2:"),
    (re.compile(r"^([ \t]*raise [\w.]+),", re.M), r"\1 from "),
    (re.compile(r" <> "), " != "),
)


def modernise(text: str) -> str:
    """Handles `async=True`, Python 2's usual spellings, and the spaces of a pasted snippet."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return textwrap.dedent(text.expandtabs())
