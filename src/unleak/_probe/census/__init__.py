"""Tier 3: who holds what, through Python references and on through the autograd graph."""
