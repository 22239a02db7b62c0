"""The calendar prior: a table is a daily and weekly profile, plus correlated residuals."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy import ndarray

from ...core import Direct, Fit, Hardware, Prior, Problem
from ...numerics.masks import interpolate_columns
from ...search import Axis, Space
from ..conditions import is_table_imputation
from ..setting_checks import check_choice, check_flags
from .box_cox import impute_in_box_cox_domain
from .columns import iterate_incomplete_groups
from .periods import find_periods
from .seasonal_profile import SeasonalProfile, select_period_multiple
from .structural_model import impute_by_structural_model
from .vector_autoregression import impute_by_autoregression

ResidualModel = Literal["components", "autoregression"]

AUTOREGRESSION_ROUNDS = 3


@dataclass(frozen=True)
class Calendar(Prior):
    """The model ``x[t] = mean[t] + std[t] r[t]``, for a `SeasonalProfile` and a stationary r.

    The profile has any shape, changes slowly, and differs between weekdays where the data do. The
    residuals r carry the level across a gap, and the information of the other columns.

    Parameters
    ----------
    residual_model : {"components", "autoregression"}
        The prior whose model imputes r.
    box_cox : bool
        Whether a Box-Cox transform first reduces each column's skew.

    Raises
    ------
    InputError
        If a setting is invalid.
    """

    name: ClassVar[str] = "calendar"
    rank: ClassVar[int] = 4
    supported_ndims: ClassVar[tuple[int, ...]] = (1,)

    residual_model: ResidualModel = "components"
    box_cox: bool = False

    def __post_init__(self) -> None:
        check_choice(self, "residual_model", get_args(ResidualModel))
        check_flags(self, "box_cox")

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether the problem is the imputation of a table with enough rows."""
        return is_table_imputation(problem)

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return all values of each setting."""
        return Space(residual_model=Axis(get_args(ResidualModel)), box_cox=Axis((False, True)))

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a one-step fit."""
        return Direct(partial(self.impute_table, problem.y, problem.operator.measured))

    def impute_table(self, y: ndarray, known: ndarray) -> ndarray:
        """Return `y`, (rows, columns), with the entries imputed where `known` is false."""
        if not self.box_cox:
            return self._impute_groups(y, known)
        return impute_in_box_cox_domain(self._impute_groups, y, known)

    def _impute_groups(self, y: ndarray, known: ndarray) -> ndarray:
        x = interpolate_columns(y, known)
        for group in iterate_incomplete_groups(x, known):
            x[:, group] = self._impute_group(x[:, group], known[:, group])
        return x

    def _impute_group(self, x: ndarray, known: ndarray) -> ndarray:
        periods = find_periods(x)
        profile = SeasonalProfile(np.zeros(x.shape), np.ones(x.shape))
        if periods:
            period = select_period_multiple(x, known, periods[0])
            profile = SeasonalProfile.from_table(x, known, period)
            if period != round(periods[0]):
                periods = [period]
        residuals = (x - profile.mean) / profile.std
        offset = np.sum(residuals, 0, where=known) / np.maximum(known.sum(0), 1)
        residuals = known * (residuals - offset)
        if self.residual_model == "components":
            residuals = impute_by_structural_model(residuals, known, periods, coupled=True)
        else:
            residuals = impute_by_autoregression(
                residuals,
                known,
                periods,
                long_lags=True,
                weekly=False,
                principal_axes=False,
                rounds=AUTOREGRESSION_ROUNDS,
            )
        return profile.mean + profile.std * (residuals + offset)
