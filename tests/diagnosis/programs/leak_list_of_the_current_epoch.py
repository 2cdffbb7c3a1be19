import torch

model, epochs = torch.nn.Linear(8, 8), []
for _ in range(3):
    outputs = []
    epochs.append(outputs)
    for _ in range(40):
        model(torch.ones(8)).sum().backward()
        outputs.append(torch.ones(10000))  # error growing-container epochs 40000
