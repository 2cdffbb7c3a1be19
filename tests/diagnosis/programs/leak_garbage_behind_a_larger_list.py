import gc

import torch


class Request:
    def __init__(self):
        self.data = torch.ones(6000)
        self.root = self  # error uncollected-cycle root


gc.disable()
model, frames = torch.nn.Linear(8, 8), []
for _ in range(60):
    model(torch.ones(8)).sum().backward()
    Request()
    frames.append(torch.ones(16384))  # error growing-container frames 65536
