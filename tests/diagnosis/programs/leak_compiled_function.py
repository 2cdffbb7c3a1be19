"""Inference through a compiled function, which calls no module itself."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 512).eval()


@torch.compile(backend="eager", fullgraph=True)
def predict(inputs):
    return model(inputs).softmax(1)


answers = {}
with torch.no_grad():
    for request in range(40):
        answers[f"request-{request}"] = predict(torch.randn(32, 32))  # error growing-container answers 65536
