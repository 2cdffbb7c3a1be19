"""Each record points to the one before."""

import torch
from torch import nn

torch.manual_seed(0)
class Record:
    def __init__(self, logits, previous):
        self.logits, self.previous = logits, previous


model = nn.Linear(16, 512)
latest = None
with torch.no_grad():
    for _ in range(70):
        latest = Record(model(torch.randn(64, 16)), latest)  # error growing-container latest 131072
