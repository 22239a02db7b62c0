"""Blind noise estimation from a single signal, and variance stabilization."""
