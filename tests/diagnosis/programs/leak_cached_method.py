"""An unbounded cache is keyed on tensors."""

import functools

import torch
from torch import nn

torch.manual_seed(0)
@functools.cache  # error unbounded-cache normalized 262144
def normalized(batch):
    return batch / batch.norm()


model = nn.Linear(256, 4)
with torch.inference_mode():
    for _ in range(50):
        scores = model(normalized(torch.randn(128, 256)))
