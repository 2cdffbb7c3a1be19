"""A custom function keeps its own output on ctx."""

import torch
from torch import nn

torch.manual_seed(0)
class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, inputs):
        result = inputs.exp()
        ctx.result = result  # error graph-cycle ctx.result 262144
        return result

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.result


model = nn.Linear(16, 1024)
for _ in range(50):
    Exp.apply(model(torch.randn(64, 16))).mean().backward()
