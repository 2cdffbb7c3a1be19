import torch

model, latest = torch.nn.Linear(8, 8), {}
for step in range(60):
    model(torch.ones(8)).sum().backward()
    latest[step // 2] = torch.ones(10000)  # error growing-container latest 20000
