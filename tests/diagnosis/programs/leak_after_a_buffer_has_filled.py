"""A buffer fills quickly at first, and a slower leak starts long after it is full."""

import collections

import torch
from torch import nn

model = nn.Linear(8, 8)
replay, pictures = collections.deque(maxlen=12), []
for step in range(200):
    outputs = model(torch.ones(8, 8)).detach()
    replay.append(outputs.repeat(256, 1))
    if step >= 64:
        pictures.append(outputs.repeat(80, 1))  # error growing-container pictures 20480
