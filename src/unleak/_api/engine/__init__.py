"""Drives the probe and the diagnosis inside the caller's process. Importing this imports torch."""
