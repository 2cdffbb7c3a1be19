"""Renders a report: for a terminal, or as a file."""
