import torch

model, epochs = torch.nn.Linear(8, 8), {}
for epoch in range(8):
    epochs[f"epoch {epoch}"] = {"losses": [], "outputs": []}
    for _ in range(60):
        model(torch.ones(8)).sum().backward()
        name = f"epoch {epoch}"
        epochs[name]["losses"].append(0.5)
        epochs[name]["outputs"].append(torch.ones(10000))  # error growing-container epochs 40000
