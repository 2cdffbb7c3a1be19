"""Runs inside each process of a program that `unleak fix` starts, beside the probe.

Like the probe, it needs only the standard library and the user's torch.
"""
