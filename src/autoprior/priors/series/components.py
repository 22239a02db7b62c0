"""The components prior: a table is a sum of trends, slowly varying seasonal terms and noise."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from numpy import ndarray

from ...core import Direct, Fit, Hardware, Prior, Problem
from ...numerics.masks import interpolate_columns
from ...search import Axis, Space
from ..conditions import is_table_imputation
from ..setting_checks import check_flags
from .columns import iterate_incomplete_groups
from .periods import find_periods
from .structural_model import impute_by_structural_model


@dataclass(frozen=True)
class Components(Prior):
    """A structural time series model, fitted in the frequency domain.

    Parameters
    ----------
    coupled : bool
        Whether each component has a full covariance between the columns, instead of a diagonal one.

    Raises
    ------
    InputError
        If `coupled` is not a boolean.
    """

    name: ClassVar[str] = "components"
    rank: ClassVar[int] = 3
    supported_ndims: ClassVar[tuple[int, ...]] = (1,)

    coupled: bool = True

    def __post_init__(self) -> None:
        check_flags(self, "coupled")

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether the problem is the imputation of a table with enough rows."""
        return is_table_imputation(problem)

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return both values of `coupled`, which are equivalent for a single column."""
        return Space(coupled=Axis((True, False) if problem.channels > 1 else (True,)))

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a one-step fit."""
        return Direct(partial(self.impute_table, problem.y, problem.operator.measured))

    def impute_table(self, y: ndarray, known: ndarray) -> ndarray:
        """Return `y`, (rows, columns), with the entries imputed where `known` is false."""
        x = interpolate_columns(y, known)
        for group in iterate_incomplete_groups(x, known):
            periods = find_periods(x[:, group])
            x[:, group] = impute_by_structural_model(
                y[:, group], known[:, group], periods, coupled=self.coupled
            )
        return x
