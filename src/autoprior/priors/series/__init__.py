"""Priors for series and tables, and the statistical models behind them."""

from .autoregression import Autoregression
from .calendar import Calendar
from .components import Components
from .gaussian_process import GaussianProcess
from .relations import Relations
from .spectra import Spectra

__all__ = ["Autoregression", "Calendar", "Components", "GaussianProcess", "Relations", "Spectra"]
