"""Data-parallel training on SIZE ranks, over gloo."""

import multiprocessing
import tempfile

import torch
import torch.distributed as dist
from pace import SIZE, rounds
from torch import nn


def train(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=SIZE)
    layers = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 128))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in rounds():
        loss = model(torch.randn(512, 128)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    dist.barrier()  # A rank that leaves early can strand those that still wait for its data.
    # The group is not destroyed. The model would then free it while holding the interpreter's
    # lock, which gloo's thread needs in order to end, and the rank could hang.


torch.optim.SGD([torch.zeros(1)])  # Imports the compiler once, and not on each rank.
with tempfile.TemporaryDirectory() as folder:
    start = multiprocessing.get_context("fork").Process
    ranks = [start(target=train, args=(rank, folder)) for rank in range(SIZE)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
print([process.exitcode for process in ranks])
