"""A figure is drawn on every step."""

import matplotlib
import matplotlib.pyplot as plt
import torch
from torch import nn

torch.manual_seed(0)
matplotlib.use("Agg")
model = nn.Linear(8, 8)
for _ in range(30):
    figure = plt.figure(figsize=(3, 3))  # error open-figures pyplot
    figure.text(0, 0, str(model(torch.randn(8)).sum().item()))
    figure.canvas.draw()
