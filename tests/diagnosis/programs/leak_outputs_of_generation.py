"""The model is called for each token, and a result is kept for each prompt."""

import torch
from torch import nn

torch.manual_seed(0)
cell = nn.GRUCell(256, 256)
results = []
with torch.no_grad():
    for _ in range(20):
        state = torch.randn(64, 256)
        for _ in range(8):
            state = cell(state, state)
        results.append(state)  # error growing-container results 65536
