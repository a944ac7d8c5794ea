"""Estimators and their sensitivity."""
