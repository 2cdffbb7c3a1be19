"""Every layer keeps a moving average of its attached activations."""

import torch
from torch import nn

torch.manual_seed(0)
class Tracked(nn.Linear):
    average = 0.0

    def forward(self, inputs):
        outputs = super().forward(inputs)
        self.average = 0.9 * self.average + 0.1 * outputs.abs().mean()  # error carried-graph average 196608
        return outputs.relu()


model = nn.Sequential(*[Tracked(128, 128) for _ in range(6)])
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(40):
    loss = model(torch.randn(64, 128)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
