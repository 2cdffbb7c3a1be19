"""Records a real run, and saves it with its JSON report as the fixture of today's format.

    python tests/record/remake.py

Once a release has written a format, its fixture must stay as it is.
"""

import getpass
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from unleak._record.writer import FORMAT

FIXTURE = Path(__file__).with_name(f"format-{FORMAT}")
PROGRAM = """\
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(16, 16)
        self.rnn = nn.GRU(16, 64)
        self.state = None

    def forward(self, inputs):
        outputs, self.state = self.rnn(self.embed(inputs).detach(), self.state)
        return outputs


model, kept = Model(), []
optimizer = torch.optim.SGD(model.embed.parameters(), lr=0.1)
for batch in torch.utils.data.DataLoader(torch.randn(96, 32, 16), 4, num_workers=1):
    outputs = model(batch)
    outputs.square().mean().backward(retain_graph=True)
    optimizer.step()
    kept.append(outputs.detach())
torch.empty(1 << 50)
"""


def unleak(*words, cwd):
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "unleak", *words]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def anonymous(line, project):
    event = json.loads(line.replace(str(project), "/project"))
    if "host" in event:
        event["host"] = "node1"
    return json.dumps(event, separators=(",", ":")) + "\n"


def save_record(project):
    (project / "train.py").write_text(PROGRAM)
    ran = unleak("run", "--out", "records", "train.py", cwd=project)
    assert "leak: " in ran.stderr, ran.stderr
    shutil.rmtree(FIXTURE, ignore_errors=True)
    (FIXTURE / "record").mkdir(parents=True)
    for number, path in enumerate(sorted(project.glob("records/*/*.jsonl"))):
        name = path.name if path.stem == "job" else f"node1-{number}.jsonl"
        lines = (anonymous(line, project) for line in path.read_text().splitlines())
        (FIXTURE / "record" / name).write_text("".join(lines))


def save_report():
    unleak("report", "--json", "report.json", "record", cwd=FIXTURE).check_returncode()
    path = FIXTURE / "report.json"
    path.write_text(path.read_text().replace(str(FIXTURE.resolve()), "/project"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        save_record(Path(folder).resolve())
    save_report()
    saved = "".join(path.read_text() for path in FIXTURE.rglob("*.json*"))
    private = [folder, sys.prefix, str(Path.home()), f'"{getpass.getuser()}"', platform.node()]
    assert not [text for text in private if text in saved]
