"""Global hooks live in torch itself, where no variable of the user's leads."""

import torch
from torch import nn

torch.manual_seed(0)
def remember(batch):
    nn.modules.module.register_module_forward_hook(lambda *_, batch=batch: None)  # error repeated-hook _global_forward_hooks 262144


model = nn.Linear(1024, 2)
with torch.no_grad():
    for _ in range(60):
        batch = torch.randn(64, 1024)
        model(batch)
        remember(batch)
