"""The collector frees these cycles late in the run, so memory in use does not rise to the end."""

import gc

import torch
from torch import nn


class Squash(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        result = value.tanh()
        ctx.result = result  # error graph-cycle ctx.result
        return result

    @staticmethod
    def backward(ctx, grad):
        return grad * (1 - ctx.result**2)


torch.manual_seed(0)
model = nn.Linear(32, 1024)
gc.disable()
for step in range(72):
    Squash.apply(model(torch.randn(64, 32))).mean().backward()
    if step == 60:
        gc.enable()
        litter = [[] for _ in range(2000)]
