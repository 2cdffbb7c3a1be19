"""A small language model."""

import sys

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
model = nn.Sequential(
    nn.Embedding(1000, 128), nn.TransformerEncoder(layer, 4), nn.Linear(128, 1000)
)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(int(sys.argv[1])):
    tokens = torch.randint(1000, (8, 64))
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
