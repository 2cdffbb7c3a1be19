"""The Python API, the pytest plugin and the notebook extension: the command's engine, in-process.

Only `engine/` imports torch, and only `rendering` imports rich. Both are loaded when first needed.
"""
