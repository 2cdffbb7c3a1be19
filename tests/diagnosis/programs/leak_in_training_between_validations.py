"""Late readings fall now in the training loop and now in the validation loop."""

import torch
from torch import nn

model, kept = nn.Linear(8, 8), []
for _ in range(40):
    for _ in range(12):
        outputs = model(torch.ones(640, 8))
        outputs.sum().backward()
        kept.append(outputs.detach())  # error growing-container kept 20480
    with torch.no_grad():
        for _ in range(36):
            model(torch.ones(8))
