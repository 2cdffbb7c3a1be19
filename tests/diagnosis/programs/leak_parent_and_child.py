"""A node and its child refer to each other, and wait for the collector."""

import torch
from torch import nn

torch.manual_seed(0)
class Node:
    def __init__(self, value):
        self.value, self.children, self.parent = value, [], None


model = nn.Linear(64, 2048)
with torch.no_grad():
    for _ in range(50):
        root, child = Node(model(torch.randn(32, 64))), Node(None)
        root.children.append(child)
        child.parent = root  # error uncollected-cycle Node 262144
