"""Each request runs in a pool, and its result stays in a dict."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 1024)
responses = {}


@torch.no_grad()
def serve(request):
    responses[request] = model(torch.randn(32, 32))  # error growing-container responses 131072


with ThreadPoolExecutor(2) as pool:
    for request in range(80):
        pool.submit(serve, request).result()
