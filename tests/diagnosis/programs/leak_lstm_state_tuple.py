"""An LSTM's state pair is carried through an evaluation with gradients on."""

import torch
from torch import nn

torch.manual_seed(0)
def evaluate(lstm):
    state = None
    for _ in range(40):
        outputs, state = lstm(torch.randn(5, 8, 16), state)  # error carried-graph state
        print(round(outputs.mean().item(), 4))


evaluate(nn.LSTM(16, 32))
