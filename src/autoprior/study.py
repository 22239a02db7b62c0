"""The three analyses of Sun, Zhao and Scarlett (2021), on any clean examples."""

from .api.studies import DEFAULT, Study, compare, grid_search, sweep, transfer

__all__ = ["DEFAULT", "Study", "compare", "grid_search", "sweep", "transfer"]
