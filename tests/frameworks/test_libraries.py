"""Inside Lightning, transformers and torchrun, the line to change is still the user's."""

import json
import sys
from importlib.metadata import version

import pytest
from support import line_of, unleak, watch, write

LIGHTNING = """
    import lightning as L
    import torch
    from torchmetrics.classification import BinaryAUROC

    class Tagger(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(16, 512)
            self.outputs, self.emptied, self.auroc = [], [], BinaryAUROC()

        def training_step(self, batch):
            logits = self.net(batch)
            self.outputs.append(logits.detach().repeat(4, 1))
            self.emptied.append(logits.detach().clone())
            self.auroc.update(logits.detach().sigmoid(), (logits > 0).long())
            self.log("loss", logits.mean(), on_epoch=True)
            return logits.square().mean()

        def on_train_epoch_end(self):
            self.emptied.clear()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    trainer = L.Trainer(
        accelerator="cpu", max_epochs=6, logger=False, enable_checkpointing=False,
        enable_progress_bar=False, enable_model_summary=False,
    )
    trainer.fit(Tagger(), torch.utils.data.DataLoader(torch.randn(256, 16), batch_size=32))
"""

TRAINER = """
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    model = GPT2LMHeadModel(GPT2Config(vocab_size=2000, n_embd=32, n_layer=1, n_head=2))
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(2000, (120, 16))]
    options = TrainingArguments(
        "out", max_steps=8, per_device_eval_batch_size=2, use_cpu=True, save_strategy="no",
        report_to="none", disable_tqdm=True, gradient_checkpointing=True,
    )
    trainer = Trainer(model, options, train_dataset=rows, compute_metrics=lambda result: {})
    trainer.train()
    model.eval().generate(rows[0]["input_ids"][None], max_new_tokens=12, pad_token_id=0)
    trainer.evaluate(rows)
"""

SHARDED = """
    import sys

    import torch
    import torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo")
    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Linear(256, 4))
    fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
    optimizer = torch.optim.AdamW(model.parameters())
    gradients = []
    for step in range(25):
        optimizer.zero_grad()
        model(torch.randn(8, 256)).square().mean().backward()
        optimizer.step()
        if sys.argv[1] == "leak":
            gradients.append(model[0].weight.grad)
    dist.destroy_process_group()
"""


def errors(report):
    return [each for each in report["findings"] if each["severity"] != "note"]


def test_lightning_and_torchmetrics(tmp_path):
    outputs, metric = errors(watch(tmp_path, LIGHTNING).report)
    assert outputs["line"] == line_of(LIGHTNING, "self.outputs.append")
    assert outputs["bytes_per_step"] == 4 * 32 * 512 * 4
    assert "self.outputs.clear()" in outputs["fix"]["summary"]
    assert metric["line"] == line_of(LIGHTNING, "self.auroc.update")
    assert ".reset()" in metric["fix"]["summary"]


def test_the_trainer_and_generate(tmp_path):
    (finding,) = errors(watch(tmp_path, TRAINER, env={"HF_HUB_OFFLINE": "1"}).report)
    assert finding["line"] == line_of(TRAINER, "trainer.evaluate")
    assert "preprocess_logits_for_metrics" in finding["fix"]["summary"]


@pytest.mark.parametrize("behaviour", ["healthy", "leak"])
def test_sharded_ranks_under_torchrun(behaviour, tmp_path):
    if version("torch").startswith("2.6."):
        pytest.skip("this torch cannot run FSDP2 on the CPU")
    write(tmp_path, SHARDED)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    launch += ["--local-addr", "127.0.0.1", "--nproc-per-node", "2", "train.py", behaviour]
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    done = unleak("run", "--json", "report.json", "--", *launch, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    found = [(f["line"], f["bytes_per_step"], f["processes"]) for f in errors(report)]
    if behaviour == "healthy":
        assert (report["verdict"], found) == ("no-leak", [])
    else:
        # Each rank keeps its shard, which is a view of all its reduced gradients.
        shard = (256 * 256 + 256 + 4 * 256 + 4) * 4 // 2
        assert found == [(line_of(SHARDED, "gradients.append"), shard, ["rank 0", "rank 1"])]
