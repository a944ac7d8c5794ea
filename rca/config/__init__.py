"""Reads and validates a plant's description."""
