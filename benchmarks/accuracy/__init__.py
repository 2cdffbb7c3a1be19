"""Generates programs with a known answer, and counts how many unleak gets right.

    python -m benchmarks.accuracy --seeds 0:20

`generate.py` combines a model, a loop, a fault, a holder, distractors and a layout into a faulty
program and its healthy twin. `confirm.py` checks the planted answer without unleak, and
`score.py` compares unleak's answer with it.
"""
