import collections

import torch

model, outputs = torch.nn.Linear(8, 8), collections.defaultdict(list)
for epoch in range(8):
    outputs.pop(epoch - 2, None)
    for _ in range(15):
        model(torch.ones(8)).sum().backward()
        outputs[epoch].append(torch.ones(10000))
