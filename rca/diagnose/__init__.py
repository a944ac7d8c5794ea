"""Screens, traces, challenges and ranks causes."""
