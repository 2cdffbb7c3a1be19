"""A hook on an autograd node refers to that node's own tensor."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(16, 1024)


def step():
    hidden = model(torch.randn(64, 16))
    hidden.grad_fn.register_prehook(lambda grads: (grads[0] * (hidden > 0),))  # error hook-cycle hidden 262144
    hidden.mean().backward()


for _ in range(50):
    step()
