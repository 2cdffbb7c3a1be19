"""What every test of a fault checks: the program's result, and that no process stays behind."""

import textwrap

import pytest
from support import survivors

LEAK = """
import torch
from torch import nn
torch.manual_seed(0)
model = nn.Linear(32, 1024)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
kept = []
for step in range(30):
    at_step(step)
    outputs = model(torch.randn(32, 32))
    optimizer.zero_grad()
    outputs.square().mean().backward()
    optimizer.step()
    kept.append(outputs.detach())
print(repr(outputs.sum().item()))
"""
_BEFORE = """
import os
os.environ.pop("UNLEAK_DEBUG", None)
def at_step(step):
    pass
"""
_AFTER = """
try:
    print("a child is left", os.waitpid(-1, os.WNOHANG))
except ChildProcessError:
    raise SystemExit(7) from None
"""


def _whole(*parts):
    return "\n".join(map(textwrap.dedent, [_BEFORE, *parts, _AFTER]))


@pytest.fixture(scope="session")
def plain_results():
    return {}


@pytest.fixture
def undisturbed(warm_torch, tmp_path, plain_results):
    """Runs `program` plainly, and watched after `fault`. Its output and status must be the same.

    `fault` may define `at_step(step)`, which the default program, a leak, calls. Standard error
    must have nothing more than `says`, the reason for which unleak switches off. Gives the report.
    """

    def undisturbed(program=LEAK, *, before="", fault="", says=None):
        source = _whole(before, program)
        if source not in plain_results:
            plain_results[source] = warm_torch.run(tmp_path, source, watched=False)
        plain = plain_results[source]
        assert plain.status == 7, plain.stderr
        watched = warm_torch.run(tmp_path, _whole(before, fault, program))
        line = f"unleak: switched off ({says}). The program goes on.\n" if says else ""
        assert (watched.stderr, watched.stdout) == (plain.stderr + line, plain.stdout)
        assert (watched.status, survivors(tmp_path)) == (7, [])
        report = watched.report
        told = [text for text in (report.reason, *report.not_watched) if "switched off" in text]
        assert [says in text for text in told] == [True] if says else told == []
        return report

    return undisturbed
