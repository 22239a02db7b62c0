"""The result of a recovery."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy import ndarray

from ..core import Check, HoldoutScore, Noise
from ..core.arguments import validate_path
from ..core.arrays import SignalLayout
from ..noise.description import NoiseDescription
from ..reporting.scene import Scene
from ..runtime.atomic_write import write_atomically
from ..selection.evaluator import Trial
from ..selection.recipe import Recipe
from ..tables.schema import TableSchema


@dataclass(frozen=True, eq=False)
class Result:
    """The recovered signal, how its recipe was selected, and its estimated error.

    Errors are root mean squares in the signal's units: over the missing samples in imputation, and
    over all samples otherwise. They are None if no validation measured them.

    Attributes
    ----------
    x : ndarray
        The estimate. `fill`, `inpaint`, `denoise` and `mri` give it the type of their input.
    recipe : Recipe
        The ensemble that made it.
    trials : tuple of Trial
        Each candidate's validation score.
    criterion : str or None
        What the candidates were scored on.
    expected_error : float or None
        The estimated error of `x`.
    baseline_error : float or None
        The same for interpolation, or for zero filling of a scan.
    error_map : ndarray or None
        Each sample's expected error, in imputation and in the denoising of images. In imputation
        it is zero where the sample was measured.
    half_width : ndarray or None
        In imputation, half the width of each sample's 90% prediction interval.
    noise : tuple of Noise
        In denoising, the assumed noise: one model for all channels, or one for each.
    stopped : bool
        Whether the time limit or Ctrl-C cut the work short.
    baseline_score : float or None
        The baseline's validation score in dB, to compare with `recipe.score`.
    beta : float or None
        Under a flow, its weight: the median over the patches, if there were several.
    trajectory : ndarray or None
        That weight after each of PANOM's updates, of shape (updates, patches).
    scene : Scene or None
        The arrays that `plot` and `report` show.
    noise_descriptions : tuple of NoiseDescription
        For each entry of `noise`, its hypothesis and the impulses and stripes that were removed.
    checks : tuple of Check
        The tests that the result underwent.
    error_note : str or None
        Why `expected_error` is None, if a reason is known.
    is_offset_known : bool
        Whether `dark` in `noise` is a camera offset that the user stated, which makes `std` the
        read noise. Otherwise it is only the darkest level of the image.
    holdout_scores : tuple of HoldoutScore
        In the imputation of a series, the held-out errors by column and gap length.
    schema : TableSchema or None
        How a table was read: its times, its series and the role of each column.
    """

    x: ndarray
    recipe: Recipe
    trials: tuple[Trial, ...] = ()
    criterion: str | None = None
    expected_error: float | None = None
    baseline_error: float | None = None
    error_map: ndarray | None = None
    half_width: ndarray | None = None
    noise: tuple[Noise, ...] = ()
    stopped: bool = False
    baseline_score: float | None = None
    beta: float | None = None
    trajectory: ndarray | None = None
    scene: Scene | None = field(default=None, repr=False)
    noise_descriptions: tuple[NoiseDescription, ...] = ()
    checks: tuple[Check, ...] = ()
    error_note: str | None = None
    is_offset_known: bool = False
    holdout_scores: tuple[HoldoutScore, ...] = field(default=(), repr=False)
    schema: TableSchema | None = field(default=None, repr=False)

    def replace_error_maps(self, error_map: ndarray, half_width: ndarray, imputed: ndarray) -> Self:
        """Return a copy with these maps, and expected errors over the mask `imputed` alone."""
        expected_error = baseline_error = None
        if imputed.any():
            expected_error = float(np.sqrt(np.mean(error_map[imputed] ** 2)))
            if self.baseline_error is not None and self.expected_error:
                baseline_error = expected_error * (self.baseline_error / self.expected_error)
        return replace(
            self,
            error_map=error_map,
            half_width=half_width,
            expected_error=expected_error,
            baseline_error=baseline_error,
        )

    def plot(self) -> Any:
        """Return a Matplotlib figure of the signal before and after."""
        from ..reporting.overview import plot_overview  # Matplotlib is slow to import.

        return plot_overview(self.scene or Scene(SignalLayout.from_data(self.x).values))

    def report(self, path: str | Path) -> None:
        """Write a self-contained HTML report to `path`."""
        from ..reporting.results import build_result_page  # Matplotlib is slow to import.

        write_atomically(
            {validate_path("path", path): build_result_page(self).render_html().encode()}
        )

    def _repr_html_(self) -> str:
        from ..reporting.results import build_result_page  # Matplotlib is slow to import.

        return build_result_page(self, brief=True).render_fragment()
