"""Tier 2: operators, traced for a few steps at a time."""
