"""Runs inside the watched process. Imports the standard library, torch and the record only."""
