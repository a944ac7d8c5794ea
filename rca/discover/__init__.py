"""Finds causal links in data."""
