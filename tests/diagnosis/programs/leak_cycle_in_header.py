"""The cycle has no name: it lives only in the running for statement."""

from itertools import cycle

import torch
from torch import nn

torch.manual_seed(0)
class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        return torch.randn(2048)


model = nn.Linear(2048, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = torch.utils.data.DataLoader(Noise(), batch_size=16)
for _, batch in zip(range(70), cycle(loader), strict=False):  # error cycled-loader cycle 131072
    loss = model(batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
