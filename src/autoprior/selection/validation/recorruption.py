"""Validation of denoising by Recorrupted-to-Recorrupted pairs (Pang et al., 2021).

If n is distributed like the noise, y + a n and y - n / a have independent noise. Using each n with
both signs cancels most of the variance from a small a, and makes the score a Monte Carlo form of
Stein's unbiased risk estimate (SURE). For Poisson noise, n grows with the sample's own value, as in
Hudson's identity, which penalizes keeping a noise spike.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from ...core import Problem, Window, derive_seed
from ...noise.thinning import draw_thinning_noise, is_photon_limited
from ...numerics.dct import apply_dct_filter
from ...preprocessing.tiling import Tiling
from ...runtime.context import Runtime
from ..criterion import Criterion, CriterionId, ValidationCase
from ..denoising_budget import is_large_image
from ..ensemble_fit import EnsembleEstimate
from ..selector import Selection
from .scheme import VALIDATION_TILE_COUNTS, ErrorEstimate, ValidationScheme

RECORRUPTION_LEVEL = 0.3
"""The factor a: the added noise's std, relative to that of the noise."""
RESOLUTION = 0.01
"""The smallest measurable error, as a fraction of the noise's variance."""
PATCH_SHAPE = (80, 80)
PATCH_COUNTS = {"quick": 3, "normal": 8, "thorough": 16}
"""At quick effort, and for a large image, candidates are scored on this many patches."""
MAX_RANKED_PATCHES = 101


class Recorruption(ValidationScheme):
    """Scores a denoiser on pairs of recorrupted copies of the variance-stabilized signal."""

    description = "recorrupted copies (SURE)"

    def select_windows(self) -> list[Window]:
        """Return half as many tiles as other schemes, since each gives two cases."""
        problem = self.problem
        # Every pixel is a target, so few suffice.
        if problem.is_image and (self.effort == "quick" or is_large_image(problem, self.effort)):
            patches = Tiling.from_patch_size(problem.shape, PATCH_SHAPE, 0)
            step = math.ceil(len(patches.windows) / MAX_RANKED_PATCHES)
            patches = replace(patches, windows=patches.windows[::step])
            return patches.select_representatives(problem, PATCH_COUNTS[self.effort])
        return self.tiling.select_representatives(problem, VALIDATION_TILE_COUNTS[self.effort] // 2)

    def build_criterion(self) -> Criterion:
        """Return two cases, of opposite sign, for each draw of the added noise."""
        problem = self.problem
        stabilized = self.prepared.stabilized
        assert stabilized is not None and problem.noise is not None
        total_noise = problem.noise.make_uniform(math.hypot(1, RECORRUPTION_LEVEL))
        cases = []
        noise_floors = []
        for fold, window in self.assign_folds(self.get_fold_count() // 2):
            tile = problem.crop(window)
            std = stabilized.compute_relative_std(window)
            # An image's errors are weighted as once restored. A table's columns count equally.
            weight = np.ones(1)
            if problem.ndim > 1:
                weight = stabilized.transform.crop(window).std / stabilized.rms_std
            rng = np.random.default_rng(derive_seed(self.seed, window, fold))
            for noise in self._draw_pair(tile, std, rng):
                target_variance = (noise / RECORRUPTION_LEVEL) ** 2 + std**2
                noise_floors.append(np.mean(target_variance * (weight / self.scale) ** 2))
                training = replace(tile, y=tile.y + RECORRUPTION_LEVEL * noise, noise=total_noise)
                target = tile.y - noise / RECORRUPTION_LEVEL
                case = ValidationCase.from_signal(training, target, self.scale / weight)
                cases.append(replace(case, window=window))
        return Criterion(
            CriterionId.RECORRUPTION,
            cases,
            noise_floor=float(np.mean(noise_floors)),
            resolution=RESOLUTION / self.scale[0] ** 2,
        )

    def _draw_pair(self, tile: Problem, std: ndarray, rng: np.random.Generator) -> list[ndarray]:
        """Return two draws of the stabilized noise: opposite ones, or two thinnings of photons."""
        assert tile.noise is not None and tile.transform is not None
        if self.uses_thinning:
            y = tile.transform.invert(tile.y)
            models = self.prepared.noise_models
            draws = [draw_thinning_noise(models, y, RECORRUPTION_LEVEL, rng) for _ in range(2)]
            return [draw / tile.transform.std for draw in draws]
        amplitudes = tile.noise.compute_spectrum(tile.shape) ** 0.5
        draw = std * apply_dct_filter(rng.standard_normal(tile.y.shape), amplitudes)
        return [draw, -draw]

    @cached_property
    def uses_thinning(self) -> bool:
        """Whether the image has so few photons that cases are made by binomial thinning."""
        analysis = self.prepared.analysis
        if analysis is None:
            return False
        selection = analysis.selection
        is_mixed = not np.array_equal(selection.mixing, np.eye(self.problem.channels))
        mosaic = analysis.sample.extract_mosaic(analysis.image)
        return not is_mixed and is_photon_limited(selection.models, mosaic)

    def estimate_error(
        self, selection: Selection, estimate: EnsembleEstimate, runtime: Runtime
    ) -> ErrorEstimate:
        """Return the risk estimate, in the units of the stabilized signal."""
        return ErrorEstimate(self.compute_holdout_rmse(selection))

    def estimate_posterior_variances(self, selection: Selection) -> ndarray:
        """Return the ensemble's mean squared error in each channel, in the user's units.

        The posterior covariance of a least-squares denoiser is its Jacobian times the noise's
        covariance (Tweedie's formula), and each pair of cases gives a finite difference of that.
        Unlike the risk estimate, it subtracts no noise variance, which would amplify its error.
        """
        cases = selection.criterion.cases
        products = []
        for first in range(0, len(cases), 2):
            transform = cases[first].problem.transform
            assert transform is not None
            pair = (first, first + 1)
            inputs = [transform.invert(cases[index].problem.y) for index in pair]
            outputs = [transform.invert(selection.ensemble.combine_case(i)[0]) for i in pair]
            products.append(np.mean((inputs[0] - inputs[1]) * (outputs[0] - outputs[1]), (0, 1)))
        # Opposite draws differ by twice the variance that independent ones do.
        difference_variance = (2 if self.uses_thinning else 4) * RECORRUPTION_LEVEL**2
        return np.maximum(np.mean(products, 0), 0) / difference_variance
