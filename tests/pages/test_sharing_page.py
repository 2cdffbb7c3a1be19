"""Runs the commands of docs/sharing.md, in order, on a real program."""

import re
import shlex

from support import ROOT, unleak, write

PROGRAM = """
    import torch

    model = torch.nn.Linear(256, 256)
    history = []
    for step in range(40):
        loss = model(torch.randn(256, 256)).tanh().mean()
        history.append({kept})
"""


def test_the_commands_share_a_report_and_catch_a_regression(tmp_path):
    page = (ROOT / "docs" / "sharing.md").read_text("utf-8")
    commands = [shlex.split(line) for line in re.findall(r"^\$ unleak (.*)", page, re.MULTILINE)]
    *accepted, rerun, guard = commands
    write(tmp_path, PROGRAM.format(kept="loss.item()"))
    for command in accepted:
        done = unleak(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert "<h1>No leak</h1>" in (tmp_path / "report.html").read_text("utf-8")
    assert re.search(
        r"No leak.* torch `?2\.", (tmp_path / "report.md").read_text("utf-8"), re.DOTALL
    )

    write(tmp_path, PROGRAM.format(kept="loss"))
    assert unleak(*rerun, cwd=tmp_path).returncode == 0
    guarded = unleak(*guard, cwd=tmp_path)
    assert guarded.returncode == 1
    assert re.search(r"new +error\[stored-graph\] at train.py:7", guarded.stdout)
    assert unleak("report", "new", "--against", "new", *guard[-2:], cwd=tmp_path).returncode == 0
