"""A logging handler keeps records, and with them their arguments."""

import logging.handlers

import torch
from torch import nn

torch.manual_seed(0)
logging.getLogger("run").addHandler(logging.handlers.MemoryHandler(10**6))
model = nn.Linear(32, 2048)
with torch.no_grad():
    for _ in range(70):
        logits = model(torch.randn(32, 32))
        logging.getLogger("run").warning("logits %s", logits)  # error growing-container buffer 262144
