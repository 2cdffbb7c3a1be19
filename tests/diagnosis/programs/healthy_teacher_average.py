"""A teacher follows the student, and the best weights are replaced."""

import copy

import torch
from torch import nn

torch.manual_seed(0)
student = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 64))
teacher = copy.deepcopy(student)
optimizer = torch.optim.AdamW([*student.parameters(), *teacher.parameters()])
best = (float("inf"), None)
for step in range(80):
    inputs = torch.randn(64, 64)
    with torch.no_grad():
        target = teacher(inputs) + inputs
    loss = nn.functional.mse_loss(student(inputs), target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
        slow.data.mul_(0.99).add_(fast.data, alpha=0.01)
    if loss.item() < best[0]:
        best = (loss.item(), copy.deepcopy(student.state_dict()))
