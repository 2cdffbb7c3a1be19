"""Each validation pass adds its logits to a class attribute."""

import torch
from torch import nn

torch.manual_seed(0)
class Evaluator:
    seen = []

    def run(self, model):
        with torch.no_grad():
            for _ in range(6):
                logits = model(torch.randn(64, 32))
                self.seen.append((logits, logits.argmax(1)))  # error growing-container seen 77312


model = nn.Linear(32, 300)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(8):
    for _ in range(15):
        optimizer.zero_grad()
        model(torch.randn(16, 32)).square().mean().backward()
        optimizer.step()
    Evaluator().run(model)
