import torch

model, pictures = torch.nn.Linear(8, 8), {}
for step in range(70):
    model(torch.ones(8)).sum().backward()
    picture = torch.full((80, 64), float(step))
    pictures.setdefault(step // 5, []).append(picture)  # error growing-container pictures 20480
