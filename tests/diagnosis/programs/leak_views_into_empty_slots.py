"""A list of fixed length is filled with small views of large tensors."""

import torch
from torch import nn

model = nn.Linear(32, 1024).requires_grad_(False)
firsts = [None] * 500
for index in range(60):
    firsts[index] = model(torch.ones(32, 32))[0]  # error pinned-storage firsts 131072
