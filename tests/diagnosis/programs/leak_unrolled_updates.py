"""Both the gradient and the weight are chains, but the weight is carried."""

import torch

torch.manual_seed(0)
weight = torch.randn(64, 64, requires_grad=True)
for _ in range(40):
    loss = (torch.randn(16, 64) @ weight).tanh().mean()
    (slope,) = torch.autograd.grad(loss, weight, create_graph=True)
    weight = weight - 0.1 * slope  # error carried-graph weight
