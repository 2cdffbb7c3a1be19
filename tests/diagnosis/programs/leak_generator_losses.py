"""A GAN logs both losses with their graphs, in a dict of lists."""

import torch
from torch import nn

torch.manual_seed(0)
generator = nn.Sequential(nn.Linear(16, 128), nn.ReLU(), nn.Linear(128, 32))
critic = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 1))
generator_steps = torch.optim.Adam(generator.parameters())
critic_steps = torch.optim.Adam(critic.parameters())
log = {"critic": [], "generator": []}
for step in range(50):
    for _ in range(3):
        fake = generator(torch.randn(64, 16)).detach()
        critic_loss = critic(fake).mean() - critic(torch.randn(64, 32)).mean()
        critic_steps.zero_grad()
        critic_loss.backward()
        critic_steps.step()
    generator_loss = -critic(generator(torch.randn(64, 16))).mean()
    generator_steps.zero_grad()
    generator_loss.backward()
    generator_steps.step()
    log["critic"].append(critic_loss.item())
    log["generator"].append(generator_loss)  # error stored-graph log['generator']
