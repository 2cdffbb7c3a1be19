"""The analysis ends, without failing, on programs that make no sense."""

import ast
import copy
import random
import re
from pathlib import Path

import pytest

from unleak._check.checker import check

TEXT = "\n".join(p.read_text() for p in sorted(Path(__file__).with_name("programs").glob("*.txt")))
HEADER = """
import torch, itertools
from torch import nn
model = nn.Sequential(nn.Linear(8, 8))
loader = torch.utils.data.DataLoader([])
def update(loss): loss.backward()
"""


def scrambled(seed):
    """One of the labelled programs, with some expressions swapped for others of its own."""
    chance = random.Random(seed)
    pieces = [p for p in re.split(r"^(?:===|---) .*\n", TEXT, flags=re.M) if "async=" not in p]
    tree = ast.parse(chance.choice(pieces[1:]).replace("SETUP", HEADER))
    loads = [n for n in ast.walk(tree) if isinstance(getattr(n, "ctx", None), ast.Load)]
    pool = copy.deepcopy(loads + [n for n in ast.walk(tree) if isinstance(n, (ast.Call, ast.Dict))])

    class Scramble(ast.NodeTransformer):
        def visit(self, node):
            if (node in loads or isinstance(node, ast.Call)) and chance.random() < 0.1:
                return chance.choice(pool)
            if isinstance(node, ast.Call) and chance.random() < 0.1:
                node.args = [ast.Starred(a) for a in node.args] if chance.random() < 0.5 else []
            return self.generic_visit(node)

    return ast.unparse(Scramble().visit(tree))


def test_scrambled_programs_do_not_break_the_analysis(project):
    # Enough files for the work to be spread over processes.
    for seed in range(400):
        (project / f"program{seed}.py").write_text(scrambled(seed))
    report = check(["."])
    assert [problem for problem in report.not_watched if "syntax error" not in problem] == []
    assert len({finding.code for finding in report.findings}) > 5


@pytest.mark.parametrize(
    "text",
    [
        "a = [1]\n" + "a = zip(a, a)\n" * 80 + "for x in a: pass",
        "a = b = (1,)\n" + "a = (a, a); b = (b, b)\n" * 80 + "c = a if d else b",
        "a = [1]\n" + "a = a + a; a += a; a = [*a, *a]\n" * 80,
        "def f0(): pass\n"
        + "".join(f"def f{n + 1}(): {f'f{n}();' * 9}\n" for n in range(30))
        + "f30()",
        "a = [[], [], [], [], [], []]\n[0 " + "for x in a " * 18 + "]",
        "class A(B): pass\nclass B(A): pass\nfrom a import A as C\nC().f(); a = []; a.append(a)",
        "x = " + " + ".join(["y"] * 900),
    ],
    ids=["zips", "tuples", "lists", "calls", "loops", "circles", "long sum"],
)
def test_programs_that_blow_up_when_run_are_walked_to_an_end(project, text):
    (project / "a.py").write_text(text)
    report = check(["."])
    assert report.findings == []
    assert not any("bug in unleak" in problem for problem in report.not_watched)
