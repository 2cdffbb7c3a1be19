"""Turns a measured Change into edits of the source, one module for each kind of change."""
