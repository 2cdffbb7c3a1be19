"""The value-flow analysis: walks a program as Python would, with stand-ins for its values.

It follows calls into the project and goes round each loop at most twice. What happens is written
to a `Trace`, which the rules read.
"""
