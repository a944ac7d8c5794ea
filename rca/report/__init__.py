"""Renders a run's result."""
