"""Numerics on arrays, with no I/O."""
