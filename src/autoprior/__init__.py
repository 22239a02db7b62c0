"""Recover a signal from one damaged measurement, with no training data and nothing to tune."""

from lazy_loader import attach_stub

# Names load on first use, so that the command line starts without NumPy, SciPy or Numba.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
