import torch

model, frames, history = torch.nn.Linear(8, 8), [], None
for step in range(100):
    model(torch.ones(8)).sum().backward()
    frames.append(torch.ones(5120))  # error growing-container frames 20480
    if step >= 40:
        history = (torch.linspace(0, 1, 1000).tolist(), history)  # error python-objects history
