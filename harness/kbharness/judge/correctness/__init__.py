"""Decides whether an output is right, and whether the answer's own kernels made it."""
