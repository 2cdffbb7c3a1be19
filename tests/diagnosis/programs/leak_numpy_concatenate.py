"""An array is made longer by joining."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 512)
table = np.zeros((0, 512), dtype=np.float32)
with torch.no_grad():
    for _ in range(50):
        scores = model(torch.randn(32, 32)).numpy()
        table = np.concatenate([table, scores])  # error growing-tensor table 65536
