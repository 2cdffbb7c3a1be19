"""The bound is far away, and each entry drags its graph along."""

import collections

import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 4))
Transition = collections.namedtuple("Transition", "state value")
memory = collections.deque(maxlen=10_000)
for _ in range(60):
    state = torch.randn(32, 64)
    memory.append(Transition(state, policy(state).max()))  # error stored-graph memory
