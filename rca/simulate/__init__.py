"""Simulated plants with known faults."""
