"""The pieces that programs are made of, and the seeded choices behind them.

Source text here has two marks. `$name` is a variable that outlives the step: the layout makes it a
global, a local or an attribute. `#!` ends a line that is a right answer. Inside a step, `x`, `y`,
`out`, `loss` and `step` are defined, and inside the model's forward, `features`.
"""

import random
import textwrap
from dataclasses import dataclass, fields

KIB = 1024
BATCH, WIDTH, CLASSES = 8, 16, 4


def text(source):
    return textwrap.dedent(source).strip("\n")


def lines(*pieces):
    return "\n".join(text(piece) for piece in pieces if piece)


def block(header, *body):
    return f"{header}\n{textwrap.indent(lines(*body), '    ')}"


def fill(template, **slots):
    """Replace each line that is only `<slot>` with that slot's text, at the same depth."""
    result = []
    for line in text(template).splitlines():
        name = line.strip()
        if not (name.startswith("<") and name.endswith(">")):
            result.append(line)
        elif slots[name[1:-1]]:
            result.append(textwrap.indent(slots[name[1:-1]], line[: line.index("<")]))
    return "\n".join(result)


@dataclass
class Part:
    """Code for each of the places in a program."""

    definitions: str = ""
    model_init: str = ""
    model_forward: str = ""
    setup: str = ""
    before_forward: str = ""
    before_backward: str = ""
    end_of_step: str = ""
    end_of_epoch: str = ""
    ending: str = ""

    def __add__(self, other):
        names = [each.name for each in fields(self)]
        return Part(**{name: lines(getattr(self, name), getattr(other, name)) for name in names})

    def replace(self, old, new):
        return Part(**{name: code.replace(old, new) for name, code in vars(self).items()})


class Draw:
    """The choices for one program. A twin makes the same ones, and differs only in `either`."""

    def __init__(self, seed, faulty):
        self._random = random.Random(seed)
        self.faulty = faulty
        self.traits = {}
        self.batches = self.pick(6, 12, 12)
        self.epochs = self.pick(6, 8, 10) if self.batches == 6 else self.pick(4, 5, 6, 8)
        # Past its first steps, unleak reads its counters ever more rarely.
        if self.trait("length", ["short"] * 7 + ["long"]) == "long":
            self.epochs *= 8
        self._names = set()

    @property
    def steps(self):
        return self.batches * self.epochs

    def either(self, faulty, healthy):
        return faulty if self.faulty else healthy

    def pick(self, *options):
        return self._random.choice(options)

    def chance(self, probability):
        return self._random.random() < probability

    def trait(self, axis, options):
        """One of the names in `options`. The first choice on each axis describes the program."""
        name = self._random.choice(list(options))
        self.traits.setdefault(axis, name)
        return name

    def name(self, options):
        """One of the words in `options` that this program does not use yet."""
        name = self._random.choice(options.split())
        while name in self._names:
            name += "2"
        self._names.add(name)
        return name

    def variable(self, options):
        return "$" + self.name(options)


class Onset:
    """On which steps a fault acts."""

    def __init__(self, draw):
        kind = draw.trait("onset", ["start", "start", "late", "periodic"])
        self.period = draw.pick(2, 3, 6) if kind == "periodic" else 1
        self._first = draw.pick(*range(draw.steps // 5, draw.steps // 2)) if kind == "late" else 0

    def __call__(self, *body, counter="step"):
        if self._first:
            return block(f"if {counter} >= {self._first}:", *body)
        if self.period > 1:
            return block(f"if {counter} % {self.period} == 0:", *body)
        return lines(*body)
