"""A signal before and after recovery, in the form that plots and reports draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from ..core import Problem
from ..core.problem import ProblemKind

MEASURED_LABEL = "Measured"
ZERO_FILLED_LABEL = "Zero-filled"
BACK_PROJECTION_LABEL = "Back-projection"


@dataclass(frozen=True, eq=False)
class Scene:
    """The arrays that a report shows, in the signal's units.

    Attributes
    ----------
    after : ndarray, shape (*signal shape, channels)
        The estimate. The other arrays have this shape too, unless stated otherwise.
    before : ndarray, optional
        The measurements in the signal's domain. They may have a lower resolution.
    known : ndarray of bool, optional
        False where `before` is missing or masked.
    error_map : ndarray, optional
        The expected RMS error of each sample.
    half_width : ndarray, optional
        Half the width of each sample's 90% prediction interval.
    before_label : str
        The title of `before`.
    column_names : sequence of str
        The names of a table's columns.
    sample_times : ndarray, shape (rows,), optional
        Each row's index on the time grid, if the rows are unordered or unevenly spaced.
    truth : ndarray, optional
        The reference signal.
    is_simulated : bool
        Whether the degradation was simulated. Otherwise `truth` is never drawn under the mask of
        an image, because the mask may hide private content.
    timestamps : ndarray of datetime64, shape (rows,), optional
        Each row's wall-clock time.
    series_label : str
        Which of a table's series this is, such as "station=A".
    """

    after: ndarray
    before: ndarray | None = None
    known: ndarray | None = None
    error_map: ndarray | None = None
    half_width: ndarray | None = None
    before_label: str = MEASURED_LABEL
    column_names: Sequence[str] = ()
    sample_times: ndarray | None = None
    truth: ndarray | None = None
    is_simulated: bool = False
    timestamps: ndarray | None = None
    series_label: str = ""

    @classmethod
    def from_problem(
        cls,
        problem: Problem,
        x: ndarray,
        error_map: ndarray | None = None,
        half_width: ndarray | None = None,
    ) -> Self:
        """Return the scene of the estimate `x`, which has shape `operator.signal_shape`."""
        operator = problem.operator
        match problem.kind:
            case ProblemKind.KSPACE:
                zero_filled = operator.compute_initial_estimate(problem.y)
                return cls(
                    after=np.linalg.norm(x, axis=-1, keepdims=True),
                    before=np.linalg.norm(zero_filled, axis=-1, keepdims=True),
                    before_label=ZERO_FILLED_LABEL,
                )
            case ProblemKind.GLOBAL:
                back_projection = operator.compute_initial_estimate(problem.y)
                return cls(x, back_projection, before_label=BACK_PROJECTION_LABEL)
            case ProblemKind.IMPUTATION:
                return cls(x, problem.y, operator.measured, error_map, half_width)
            case _:
                return cls(x, problem.y, None, error_map, half_width)

    @property
    def ndim(self) -> int:
        """The number of signal axes: 1 for a series, 2 for an image and 3 for a volume."""
        return self.after.ndim - 1

    def select_displayed_slice(self) -> Self:
        """Return the middle slice of a volume, and a series or image unchanged."""
        if self.ndim < 3:
            return self
        slices = {}
        for name in ("after", "before", "known", "error_map", "half_width", "truth"):
            if (volume := getattr(self, name)) is not None:
                slices[name] = volume[len(volume) // 2]
        return replace(self, **slices)
