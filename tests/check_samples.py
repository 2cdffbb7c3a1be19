"""Inputs shared by the tests of `unleak check`."""

import json

LEAK = """\
import torch
model = torch.nn.Linear(2, 2)  # café
total = 0
for step in range(1000):
    loss = model(torch.randn(2)).sum()
    loss.backward()
    total += loss
"""
LEAK_LINE = 7


def notebook(*cells, **metadata):
    """A notebook's JSON: a text cell, then `cells` as code."""
    code = [{"cell_type": "code", "source": text.splitlines(keepends=True)} for text in cells]
    title = {"cell_type": "markdown", "source": "# Not *Python*"}
    return json.dumps({"nbformat": 4, "metadata": metadata, "cells": [title, *code]})
