"""The base class of validation schemes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import ClassVar

import numpy as np
from numpy import ndarray

from ...core import Check, Effort, HoldoutScore, Window
from ...preprocessing.preparation import PreparedProblem
from ...preprocessing.scaling import estimate_normalization
from ...preprocessing.tiling import Tiling
from ...runtime.context import Runtime
from ..criterion import Criterion
from ..ensemble_fit import EnsembleEstimate
from ..selector import Selection

VALIDATION_TILE_COUNTS = {"quick": 2, "normal": 4, "thorough": 8}
SERIES_FOLD_COUNTS = {"quick": 4, "normal": 8, "thorough": 16}
IMAGE_FOLD_COUNTS = {"quick": 2, "normal": 2, "thorough": 4}


@dataclass(frozen=True, eq=False)
class ErrorEstimate:
    """The fields of `Result` of the same names. Each is None where a scheme cannot measure it."""

    expected_error: float | None = None
    error_map: ndarray | None = None
    half_width: ndarray | None = None
    holdout_scores: tuple[HoldoutScore, ...] = ()
    failed_checks: tuple[Check, ...] = ()
    """Why the holdout cannot stand for the real problem, in which case no gain is reported."""


class ValidationScheme(ABC):
    """Builds validation cases for one problem, and later estimates the error of its final fit.

    Attributes
    ----------
    description : str
        What candidates are scored on, as shown to the user.
    measures_baseline_error : bool
        Whether the ratio of two holdout errors is also that of the two estimates' errors.
    problem : Problem
        The prepared problem.
    tiling : Tiling
        The tiles of its final fit.
    """

    description: ClassVar[str]
    measures_baseline_error: ClassVar[bool] = False

    def __init__(self, prepared: PreparedProblem, effort: Effort, seed: int) -> None:
        self.prepared = prepared
        self.problem = prepared.problem
        self.tiling = Tiling.from_problem(self.problem)
        self.effort = effort
        self.seed = seed

    @cached_property
    def scale(self) -> ndarray:
        """The signal's standard deviation in each channel, which is the unit of the residuals."""
        return estimate_normalization(self.problem)[1]

    @cached_property
    def windows(self) -> list[Window]:
        """The tiles on which candidates are scored."""
        return self.select_windows()

    def select_windows(self) -> list[Window]:
        """Return tiles that range from the smoothest to the most detailed."""
        count = VALIDATION_TILE_COUNTS[self.effort]
        return self.tiling.select_representatives(self.problem, count)

    @abstractmethod
    def build_criterion(self) -> Criterion:
        """Return the cases to score candidates on. There are none if nothing can be held out."""

    @abstractmethod
    def estimate_error(
        self, selection: Selection, estimate: EnsembleEstimate, runtime: Runtime
    ) -> ErrorEstimate:
        """Return the error of `estimate`, the final fit of `selection.recipe`."""

    def get_fold_count(self) -> int:
        """Return the number of validation cases, before each window is given at least one."""
        counts = SERIES_FOLD_COUNTS if self.problem.ndim == 1 else IMAGE_FOLD_COUNTS
        return counts[self.effort]

    def assign_folds(self, case_count: int) -> Sequence[tuple[int, Window]]:
        """Return (fold index, window) for each case, cycling through the windows."""
        case_count = max(case_count, len(self.windows))
        windows = islice(cycle(self.windows), case_count)
        return [(index // len(self.windows), window) for index, window in enumerate(windows)]

    def compute_holdout_rmse(self, selection: Selection) -> float:
        """Return the ensemble's error on the validation targets, in the signal's units."""
        return float(np.sqrt(selection.holdout_mse * np.mean(self.scale**2)))
