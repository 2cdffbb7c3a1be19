"""Checks the programs in programs/*.txt. A line that ends in `# error: code` expects that finding.

`=== name` starts a program and `--- file.py` another of its files. A program whose first line is
`SETUP` begins with the usual model, loader and optimizer. The labels are model-labelled.
"""

import re
from pathlib import Path

import pytest

from unleak._check.checker import check

SETUP = """\
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))
criterion = nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
dataset = TensorDataset(torch.randn(400, 8), torch.randn(400, 8))
loader = DataLoader(dataset, batch_size=4)

def update(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
LABEL = re.compile(r"# (error|warning|note): ([\w-]+)$")


def programs():
    for path in sorted(Path(__file__).with_name("programs").glob("*.txt")):
        _, *parts = re.split(r"^=== (.+)\n", path.read_text(), flags=re.M)
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            first, *rest = re.split(r"^--- (.+)\n", text.replace("SETUP\n", SETUP), flags=re.M)
            files = {"train.py": first, **dict(zip(rest[::2], rest[1::2], strict=True))}
            yield pytest.param(files, id=f"{path.stem}: {name}")


@pytest.mark.parametrize("files", list(programs()))
def test_finds_exactly_what_is_labelled(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = set()
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        for number, line in enumerate(text.splitlines(), 1):
            if label := LABEL.search(line):
                expected.add((name, number, *label.groups()))
    report = check(["."])
    assert report.not_watched == []
    assert {(f.file, f.line, f.severity, f.code) for f in report.findings} == expected
    for finding in report.findings:
        assert finding.inferred and finding.evidence and finding.fix.summary
