"""Readers of k-space files, and writers of magnitude images."""
