"""Only the first workers are read from their start. A later one is, once it grows."""

import time

import torch
from torch.utils.data import DataLoader, Dataset


class Pictures(Dataset):
    def __init__(self, count, *, keeps):
        self.count, self.keeps, self.cache = count, keeps, {}

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        picture = torch.ones(32_768)
        if self.keeps:
            time.sleep(0.003)
            self.cache[index] = picture  # error growing-container cache
        return picture[:8].clone()


model = torch.nn.Linear(8, 1)
for data in (*[Pictures(8, keeps=False)] * 3, Pictures(1800, keeps=True)):
    for batch in DataLoader(data, batch_size=4, num_workers=1, multiprocessing_context="fork"):
        model(batch).sum().backward()
