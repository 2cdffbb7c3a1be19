"""Two loader workers, started anew on each epoch. The leak: each batch's features are kept."""

import torch
from pace import LEAKS, keep_in_step, rounds
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Pictures(Dataset):
    def __len__(self):
        return 3200

    def __getitem__(self, index):
        picture = torch.rand(3, 40, 40)
        return (picture[:, 4:36, 4:36].flip(2) - 0.5) / 0.25, index % 10


body = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 256), nn.ReLU())
head = nn.Linear(256, 10)
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01)
loader = DataLoader(Pictures(), batch_size=64, shuffle=True, num_workers=2)
kept = []
for _ in rounds():
    for pictures, labels in loader:
        keep_in_step()
        features = body(pictures)
        loss = nn.functional.cross_entropy(head(features), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if LEAKS:
            kept.append(features.detach())
print(loss.item())
