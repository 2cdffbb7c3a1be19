"""Applies one hand-made Change to a piece of source, with no run and no torch."""

import textwrap

from unleak._repair.options import Workbench
from unleak._report.model import Change, Finding, Fix, Place, Remedy


def finding_for(source, action, name=None, *, holder=None, **details):
    """A finding with a change at each line marked `#!`. The step's loop is marked `#loop`."""
    lines = list(enumerate(source.split("\n"), 1))
    marked = [(number, text.partition("#!")[2].strip()) for number, text in lines if "#!" in text]
    changes = [
        Change(action, Place("train.py", number), own_name or name, **details)
        for number, own_name in marked
    ]
    loop = next((Place("train.py", number) for number, text in lines if "#loop" in text), None)
    fix = Fix("Repair it.", remedies=[Remedy(changes)])
    return Finding("stored-graph", "error", "It leaks.", holder=holder, loop=loop, fix=fix)


def unmarked(source):
    lines = (line.partition("  #!")[0].partition("  #loop")[0] for line in source.split("\n"))
    return "\n".join(lines)


def tidy(source):
    return textwrap.dedent(source).lstrip("\n").rstrip() + "\n"


def attempts(source, action, name=None, *, safe_only=False, **details):
    """Each edited source that a trial would get, in order."""
    source = tidy(source)
    finding = finding_for(source, action, name, **details)
    bench = Workbench([finding], {"train.py": unmarked(source)}.get)
    options = [option for option in bench.options(finding) if option.safe or not safe_only]
    texts = [bench.edited([option]).get("train.py") for option in options]
    for text in filter(None, texts):
        compile(text, "train.py", "exec")
    return list(dict.fromkeys(filter(None, texts)))


def first(source, action, name=None, **details):
    return next(iter(attempts(source, action, name, **details)), None)
