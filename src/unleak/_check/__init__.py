"""Finds faults in source code without running it. Kept empty so that `silence` loads quickly."""
