"""Most steps of a long run are not read, which must not change the rate."""

import torch
from torch import nn

model, answers = nn.Linear(8, 8), []
with torch.no_grad():
    for _ in range(3000):
        scores = model(torch.ones(640, 8))
        answers.append(scores)  # error growing-container answers 20480
