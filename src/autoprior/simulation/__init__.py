"""Synthetic signals and simulated degradations."""
