"""The critic's five turns are part of one step."""

import torch
from torch import nn

torch.manual_seed(0)
generator, critic = nn.Linear(16, 512), nn.Linear(512, 1)
samples = []
for _ in range(25):
    for _ in range(5):
        critic(generator(torch.randn(32, 16)).detach()).mean().backward()
    fake = generator(torch.randn(32, 16))
    critic(fake).mean().backward()
    samples.append(fake.detach())  # error growing-container samples 65536
