"""`unleak fix` on real programs."""

import os
import subprocess

from support import UNLEAK, environment, unleak, write

# No optimizer: the first one imports torch._dynamo, which doubles the cost of a short run.
HEAD = """\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 1))
"""
TRAINING = """\
total = 0.0
for step in range(40):
    loss = model(torch.randn(128, 64)).square().mean()
    model.zero_grad()
    loss.backward()
    for weight in model.parameters():
        weight.data -= 0.01 * weight.grad
    total += loss
"""


def fix(folder, *options):
    done = unleak("fix", *options, "train.py", cwd=folder)
    assert "Traceback" not in done.stderr, done.stderr
    done.said = " ".join(done.stdout.split())
    return done


def test_leaks_in_two_files_of_an_unseeded_program_are_repaired_once(tmp_path):
    scoring = (
        "kept = []\r\ndef score(model, batch):\r\n\tkept.append(model(batch).mean(0))  # x\r\n"
    )
    (tmp_path / "scoring.py").write_bytes(scoring.encode())
    ending = "    score(model, torch.randn(128, 64))\nprint(total / 40, sum(kept))\n"
    path = write(tmp_path, f"from scoring import kept, score\n{HEAD}{TRAINING}{ending}")
    before = path.read_text()

    done = fix(tmp_path, "--write")
    assert done.returncode == 0, done.stdout
    assert path.read_text() == before.replace("+= loss", "+= loss.detach()")
    repaired = (tmp_path / "scoring.py").read_bytes()
    assert repaired == scoring.replace("mean(0)", "mean(0).detach()").encode()
    assert "+    total += loss.detach()\n" in done.stdout
    assert "identical in 40 backward passes; the printed output is the same" in done.said
    assert "a step -> no leak" in done.said
    assert "proven in 2 runs" in done.said

    again = fix(tmp_path, "--write")
    assert (again.returncode, "nothing to repair" in again.said) == (0, True)
    assert (tmp_path / "scoring.py").read_bytes() == repaired
    assert set(os.listdir(tmp_path)) <= {"train.py", "scoring.py", "__pycache__"}


def test_a_crash_from_carried_state_is_proven_by_a_clean_run_and_not_written(tmp_path):
    source = """
        import torch
        cell = torch.nn.LSTMCell(8, 32)
        optimizer = torch.optim.SGD(cell.parameters(), lr=0.01)
        state = None
        while True:
            loss = 0
            for frame in torch.randn(4, 16, 8):
                state = cell(frame, state)
                loss = loss + state[0].square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """
    before = write(tmp_path, source).read_text()
    done = fix(tmp_path, "--steps", "20")
    assert done.returncode == 0, done.stdout
    assert "+    if state is not None:\n" in done.stdout
    assert "-> runs clean" in done.said
    assert "truncated backpropagation" in done.said
    assert "add --write" in done.said
    assert (tmp_path / "train.py").read_text() == before


def test_a_stored_graph_that_backward_uses_is_left_alone(tmp_path):
    loop = """\
penalties = []
for step in range(40):
    penalties.append(model(torch.randn(128, 64)).abs().mean())
    loss = model(torch.randn(128, 64)).square().mean() + sum(penalties[-2:])
    loss.backward(retain_graph=True)
"""
    before = write(tmp_path, HEAD + loop).read_text()
    done = fix(tmp_path, "--write")
    assert (done.returncode, "not repaired" in done.said) == (1, True), done.stdout
    assert (tmp_path / "train.py").read_text() == before


SAVING = (
    f"{HEAD}{TRAINING}torch.save(model.state_dict(), 'model.pt')\nopen('runs', 'a').write('x')\n"
)


def test_a_program_that_writes_files_runs_once_without_yes(tmp_path):
    write(tmp_path, SAVING)
    done = fix(tmp_path, "--write")
    assert done.returncode == 1
    assert "  model.pt\n  runs\n" in done.stderr
    assert "--yes" in done.stderr
    assert (tmp_path / "runs").read_text() == "x"
    assert (tmp_path / "train.py").read_text() == SAVING


def test_a_checkpoint_that_only_a_repaired_run_would_reach_is_protected(tmp_path):
    source = """
        import torch
        cell, state = torch.nn.RNNCell(8, 32), None
        for _ in range(20):
            state = cell(torch.randn(16, 8), state)
            state.square().mean().backward()
        torch.save(cell.state_dict(), "model.pt")
    """
    write(tmp_path, source)
    (tmp_path / "model.pt").write_text("last week's")
    done = fix(tmp_path)
    assert (done.returncode, "train.py:6 | torch.save(" in done.stderr) == (1, True), done.stderr
    assert (tmp_path / "model.pt").read_text() == "last week's"


def test_at_a_terminal_the_user_is_asked(tmp_path):
    write(tmp_path, SAVING)
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    done = subprocess.run(
        [*UNLEAK, "fix", "--write", "train.py"],
        cwd=tmp_path, env=environment(), stdin=terminal, capture_output=True, text=True,
    )  # fmt: skip
    os.close(keyboard)
    os.close(terminal)
    assert "Run it again?" in done.stderr
    assert (tmp_path / "runs").read_text() == "xx"
    assert "+= loss.detach()" in (tmp_path / "train.py").read_text()


def test_a_program_that_fails_for_its_own_reasons_is_not_called_healthy(tmp_path):
    write(tmp_path, "import missing_module")
    done = fix(tmp_path, "--write")
    assert done.returncode == 1
    assert "The program failed (ModuleNotFoundError" in done.said


def test_a_missing_script_is_one_line(tmp_path):
    done = fix(tmp_path)
    assert (done.returncode, done.stderr) == (2, "unleak: train.py: no such file\n")
