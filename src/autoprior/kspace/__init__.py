"""MRI numerics: k-space in memory, sampling masks, coil maps and the magnitude image."""
