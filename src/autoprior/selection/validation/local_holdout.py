"""Validation of a blur, whose error lies in detail that no measurement shows."""

from dataclasses import replace

import numpy as np

from ...operators import Downsample
from ...preprocessing.tiling import Tiling
from ...runtime.context import Runtime
from ..ensemble_fit import EnsembleEstimate, EnsembleJob, fit_ensembles
from ..selector import Selection
from .measurement_holdout import MeasurementHoldout
from .scheme import ErrorEstimate

MIN_SIMULATION_SIZE = 8


class LocalHoldout(MeasurementHoldout):
    """Cross-validation on held-out measurements, with the error from a half-size simulation."""

    def estimate_error(
        self, selection: Selection, estimate: EnsembleEstimate, runtime: Runtime
    ) -> ErrorEstimate:
        """Return the recipe's error on the estimate at half size, which is nearly error-free.

        It is scaled by the ratio of detail in the real and the simulated measurements.
        """
        (window,) = self.tiling.select_representatives(self.problem, 1)
        tile = self.problem.crop(window)
        signal = Downsample(tile.shape, 2, tile.channels).forward(estimate.x[window])
        operator = tile.operator.crop(tuple(slice(0, size) for size in signal.shape[:-1]))
        simulated_y = operator.forward(signal)
        if min(simulated_y.shape[:-1]) < MIN_SIMULATION_SIZE or runtime.deadline.is_expired():
            return ErrorEstimate()

        noise = tile.noise_std * np.random.default_rng(0).standard_normal(simulated_y.shape)
        simulation = replace(tile, operator=operator, y=simulated_y + noise)
        job = EnsembleJob(simulation, selection.recipe, Tiling.from_problem(simulation))
        (simulated_estimate,) = fit_ensembles([job], runtime)
        simulated_error = np.sqrt(np.mean((simulated_estimate.x - signal) ** 2))

        real_detail = np.diff(tile.operator.forward(estimate.x[window]), 2, axis=0).std()
        simulated_detail = np.diff(simulated_y, 2, axis=0).std()
        return ErrorEstimate(float(simulated_error * real_detail / (simulated_detail or 1)))
