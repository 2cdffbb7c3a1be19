import torch
from torch import nn

model, shown = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh()), []
for step in range(48):
    loss = (model(torch.ones(8)) - 1).pow(2).mean()
    loss.backward()
    if step % 6 == 0:
        shown.append(loss)  # error stored-graph shown
