"""The autoregression prior: each row of a table depends on earlier rows and on seasonal terms."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from numpy import ndarray

from ...core import Direct, Fit, Hardware, Prior, Problem
from ...numerics.masks import interpolate_columns
from ...search import Axis, Space
from ..conditions import is_table_imputation
from ..setting_checks import check_flags, check_integer
from .box_cox import impute_in_box_cox_domain
from .columns import iterate_incomplete_groups
from .periods import find_periods
from .vector_autoregression import impute_by_autoregression

FLAGS = ("memory", "weekly", "warp", "rotate")


@dataclass(frozen=True)
class Autoregression(Prior):
    """A vector autoregression on the last three rows and on the rows one period earlier.

    Parameters
    ----------
    memory : bool
        Whether means over longer ranges of lags are regressors too.
    weekly : bool
        Whether the seasonal terms include a profile over seven periods.
    warp : bool
        Whether a Box-Cox transform first reduces each column's skew, which also makes
        multiplicative effects additive.
    rotate : bool
        Whether coefficients shrink toward independent principal components, instead of
        independent columns.
    rounds : int
        The number of alternations between fitting and imputation.

    Raises
    ------
    InputError
        If a setting is out of range.
    """

    name: ClassVar[str] = "autoregression"
    rank: ClassVar[int] = 4
    supported_ndims: ClassVar[tuple[int, ...]] = (1,)

    memory: bool = False
    weekly: bool = True
    warp: bool = True
    rotate: bool = False
    rounds: int = 4

    def __post_init__(self) -> None:
        check_flags(self, *FLAGS)
        check_integer(self, "rounds", 1)

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether the problem is the imputation of a table with enough rows."""
        return is_table_imputation(problem)

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return both values of each flag."""
        return Space(dict.fromkeys(FLAGS, Axis((False, True))))

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a one-step fit."""
        return Direct(partial(self.impute_table, problem.y, problem.operator.measured))

    def impute_table(self, y: ndarray, known: ndarray) -> ndarray:
        """Return `y`, (rows, columns), with the entries imputed where `known` is false."""
        if not self.warp:
            return self._impute_groups(y, known)
        return impute_in_box_cox_domain(self._impute_groups, y, known)

    def _impute_groups(self, y: ndarray, known: ndarray) -> ndarray:
        x = interpolate_columns(y, known)
        for group in iterate_incomplete_groups(x, known):
            x[:, group] = impute_by_autoregression(
                y[:, group],
                known[:, group],
                find_periods(x[:, group]),
                long_lags=self.memory,
                weekly=self.weekly,
                principal_axes=self.rotate,
                rounds=self.rounds,
            )
        return x
