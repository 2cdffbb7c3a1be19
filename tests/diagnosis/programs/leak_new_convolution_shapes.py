"""Every batch has a new length."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(*[nn.Conv1d(32, 32, 3, dilation=level + 1) for level in range(5)])
with torch.inference_mode():
    for length in torch.randperm(600)[:70].tolist():
        model(torch.randn(4, 32, 400 + length))  # error convolution-cache oneDNN
