"""A carried state meets the graph that the last backward freed."""

import torch
from torch import nn

torch.manual_seed(0)
rnn = nn.RNN(8, 16)
hidden = torch.zeros(1, 4, 16)
for _ in range(10):
    outputs, hidden = rnn(torch.randn(3, 4, 8), hidden)  # error carried-graph hidden
    outputs.mean().backward()
