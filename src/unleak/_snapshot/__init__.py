"""Diagnoses PyTorch's CUDA memory snapshots, without torch or a GPU."""

from .diagnose import diagnose_snapshot

__all__ = ["diagnose_snapshot"]
