"""Seeded plants with planted faults and their truth: the T-shirt demo, and random lines for tests and benchmarks."""
