"""A worker reads millions of Python floats, and so copies their pages."""

import torch
from torch import nn

torch.manual_seed(0)
class Points(torch.utils.data.Dataset):
    def __init__(self):
        self.rows = torch.randn(6000, 512).tolist()  # error copy-on-write rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return torch.as_tensor(self.rows[index])


model = nn.Linear(512, 1)
for batch in torch.utils.data.DataLoader(Points(), batch_size=100, num_workers=1):
    model(batch).mean().backward()
