"""A dataset remembers what it has read, in a loader worker."""

import torch
from torch import nn

torch.manual_seed(0)
class Slides(torch.utils.data.Dataset):
    def __init__(self):
        self.cache = {}

    def __len__(self):
        return 80

    def __getitem__(self, index):
        self.cache[index] = torch.ones(512, 512)  # error growing-container cache 4194304
        return self.cache[index][0, :8].clone()


model = nn.Linear(8, 1)
for batch in torch.utils.data.DataLoader(Slides(), batch_size=4, num_workers=1):
    model(batch).mean().backward()
