"""A cell is called several times a step, and its state is never detached."""

import torch
from torch import nn

torch.manual_seed(0)
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.state = nn.LSTMCell(8, 8), None

    def forward(self, frame):
        self.state = self.cell(frame, self.state)  # error carried-graph model.state
        return self.state[0]


model = Model()
for _ in range(10):
    for _ in range(5):
        output = model(torch.randn(4, 8))
    output.mean().backward()
