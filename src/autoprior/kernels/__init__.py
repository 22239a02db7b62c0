"""Numba kernels for the CPU. They take plain arrays and import no other autoprior package."""
