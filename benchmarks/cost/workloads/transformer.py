"""A small language model. The leak: a view of each step's scores is kept."""

import torch
from pace import LEAKS, rounds
from torch import nn

layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
model = nn.Sequential(
    nn.Embedding(1000, 128), nn.TransformerEncoder(layer, 4), nn.Linear(128, 1000)
)
optimizer = torch.optim.AdamW(model.parameters())
samples = []
for _ in rounds():
    tokens = torch.randint(1000, (8, 64))
    scores = model(tokens)
    loss = nn.functional.cross_entropy(scores.flatten(0, 1), tokens.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if LEAKS:
        samples.append(scores.detach()[0, -1])
print(loss.item())
