"""The Gaussian process prior for series, with kernel and noise fitted by marginal likelihood."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy import ndarray
from scipy import fft

from ...core import (
    Direct,
    Fit,
    Hardware,
    Noise,
    Operator,
    Prior,
    Problem,
    ProblemKind,
    check_deadline,
)
from ...numerics.conjugate_gradient import solve_conjugate_gradient
from ...operators import Downsample
from ...search import Axis, Space
from ..setting_checks import check_choice
from .covariance_models import KERNELS, CovarianceModel, ModelFamily
from .likelihood import (
    build_projection_likelihood,
    build_sample_likelihood,
    build_whittle_likelihood,
    compute_circulant_spectrum,
)

KernelName = Literal["auto", "matern-1/2", "matern-3/2", "matern-5/2", "gaussian"]

WINDOW_SIZE = 96
"""Known samples per interpolation window. One more window on each side serves as context."""
MAX_DENSE_MEASUREMENTS = 1200
"""More measurements are solved by conjugate gradients, instead of a dense factorization."""
MAX_AVERAGED_MEASUREMENTS = 64
"""Up to this many measurements do not determine the kernel, so models are averaged."""
DENOISING_MAX_RELATIVE_SCALE = 0.15
"""A kernel that is truncated before it has decayed has the spectrum of a rougher one."""
NOISELESS_MAX_VARIANCE = 1e-6
MIN_NOISE_SPECTRUM = 1e-3
DENOISING_SOLVER_STEPS = 200
PROJECTION_SOLVER_STEPS = 1000
SOLVER_TOLERANCE = 1e-8


@dataclass(frozen=True)
class GaussianProcess(Prior):
    """The posterior mean ``K A' (A K A' + noise)^-1 y`` of each column, for a stationary K.

    The length scale and noise variance maximize the marginal likelihood (Rasmussen and Williams,
    2006, chapter 5).

    Parameters
    ----------
    kernel : {"auto", "matern-1/2", "matern-3/2", "matern-5/2", "gaussian"}
        "auto" selects the most likely of the others.

    Raises
    ------
    InputError
        If `kernel` is unknown.
    """

    name: ClassVar[str] = "gaussian-process"
    rank: ClassVar[int] = 1
    supported_ndims: ClassVar[tuple[int, ...]] = (1,)
    self_tuned: ClassVar[bool] = True

    kernel: KernelName = "auto"

    def __post_init__(self) -> None:
        check_choice(self, "kernel", get_args(KernelName))

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether the columns can be solved separately."""
        return problem.operator.pointwise or problem.channels == 1

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return all kernels."""
        return Space(kernel=Axis(get_args(KernelName)))

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a one-step fit."""
        return Direct(partial(self._compute_posterior_mean, problem))

    def _compute_posterior_mean(self, problem: Problem) -> ndarray:
        kernels = list(KERNELS) if self.kernel == "auto" else [self.kernel]
        family = ModelFamily(problem.shape[0], kernels)
        match problem.kind:
            case ProblemKind.IMPUTATION:
                family = replace(family, is_greedy=True)  # Every fold repeats the search.
                is_noisy = problem.noise_std > 0
                pairs = zip(problem.y.T, problem.operator.measured.T, strict=True)
                columns = [_interpolate_column(family, y, known, is_noisy) for y, known in pairs]
            case ProblemKind.DENOISING:
                family = replace(family, max_relative_scale=DENOISING_MAX_RELATIVE_SCALE)
                noise = problem.noise or Noise()
                columns = [_denoise_column(family, y, noise) for y in problem.y.T]
            case _:
                columns = [_invert_operator(family, problem)]
        return np.stack(columns, 1)


def _interpolate_column(family: ModelFamily, y: ndarray, known: ndarray, is_noisy: bool) -> ndarray:
    """Predict the missing samples, or all if `is_noisy`, in overlapping windows and linear time."""
    x = y.copy()
    known_times = np.flatnonzero(known)
    target_times = np.flatnonzero(is_noisy | ~known)
    if not len(known_times) or not len(target_times):
        return x
    likelihood = build_sample_likelihood(known_times, y[known_times])
    autocovariance, noise_variance = family.maximize_likelihood(likelihood)
    window_indices = np.searchsorted(known_times, target_times) // WINDOW_SIZE
    for index in np.unique(window_indices):
        check_deadline()
        context = known_times[max(index - 1, 0) * WINDOW_SIZE : (index + 2) * WINDOW_SIZE]
        covariance = autocovariance[np.abs(context[:, None] - context)]
        weights = np.linalg.solve(covariance + noise_variance * np.eye(len(context)), y[context])
        targets = target_times[window_indices == index]
        x[targets] = autocovariance[np.abs(targets[:, None] - context)] @ weights
    return x


def _multiply_toeplitz(spectrum: ndarray, x: ndarray) -> ndarray:
    """Multiply `x` by the Toeplitz matrix whose circulant embedding has this spectrum."""
    check_deadline()
    return fft.irfft(spectrum * fft.rfft(x, 2 * x.shape[-1]))[..., : x.shape[-1]]


def _denoise_column(family: ModelFamily, y: ndarray, noise: Noise) -> ndarray:
    if len(y) < 2 or not noise.std:
        return y
    prefix = y[: fft.prev_fast_len(len(y), real=True)] / noise.std
    prefix_spectrum = noise.compute_spectrum(prefix.shape).clip(MIN_NOISE_SPECTRUM)
    model = family.maximize_likelihood(build_whittle_likelihood(prefix, prefix_spectrum))

    relative_spectrum = np.pad(noise.compute_spectrum(y.shape), (0, 1), "edge")
    noise_spectrum = model.noise_variance * relative_spectrum.clip(MIN_NOISE_SPECTRUM)
    signal_spectrum = compute_circulant_spectrum(model.autocovariance)
    weights = solve_conjugate_gradient(
        partial(_multiply_toeplitz, signal_spectrum + noise_spectrum),
        y,
        steps=DENOISING_SOLVER_STEPS,
        precondition=partial(_multiply_toeplitz, 1 / (np.abs(signal_spectrum) + noise_spectrum)),
        tolerance=SOLVER_TOLERANCE,
    )
    return y - _multiply_toeplitz(noise_spectrum, weights)


def _invert_operator(family: ModelFamily, problem: Problem) -> ndarray:
    """Return the posterior mean of a single column under any operator."""
    # Downsampling is noiseless unless the problem states otherwise.
    is_downsampling = isinstance(problem.operator.base_operator, Downsample)
    if not problem.noise_std and (problem.noise or is_downsampling):
        family = replace(family, max_noise_variance=NOISELESS_MAX_VARIANCE)
    projections = _Projections(problem.operator, problem.y)
    likelihood = build_projection_likelihood(projections.compute_row, projections.values)
    count = len(projections.values)
    if count > MAX_AVERAGED_MEASUREMENTS:
        return projections.compute_posterior_mean(family.maximize_likelihood(likelihood))
    samples = family.sample_posterior(likelihood, count)
    return np.sum([weight * projections.compute_posterior_mean(m) for weight, m in samples], 0)


class _Projections:
    """An operator on one column, as a map from a vector to the vector of measured `values`."""

    def __init__(self, operator: Operator, y: ndarray) -> None:
        self._operator = operator
        self._output_shape = y.shape
        self._indices = np.flatnonzero(operator.measured)
        self.values = y.ravel()[self._indices]

    def forward(self, x: ndarray) -> ndarray:
        return self._operator.forward(x[:, None]).ravel()[self._indices]

    def adjoint(self, weights: ndarray) -> ndarray:
        y = np.zeros(self._output_shape)
        y.flat[self._indices] = weights
        return self._operator.adjoint(y)[:, 0]

    def compute_row(self, index: int) -> ndarray:
        return self.adjoint(np.eye(1, len(self.values), index)[0])

    def compute_posterior_mean(self, model: CovarianceModel) -> ndarray:
        spectrum = compute_circulant_spectrum(model.autocovariance + 1)  # An unknown mean.

        def apply_covariance(weights: ndarray) -> ndarray:
            signal = _multiply_toeplitz(spectrum, self.adjoint(weights))
            return self.forward(signal) + model.noise_variance * weights

        if len(self.values) <= MAX_DENSE_MEASUREMENTS:
            covariance = [apply_covariance(unit) for unit in np.eye(len(self.values))]
            weights = np.linalg.solve(covariance, self.values)
        else:
            weights = solve_conjugate_gradient(
                apply_covariance, self.values, PROJECTION_SOLVER_STEPS, tolerance=SOLVER_TOLERANCE
            )
        return _multiply_toeplitz(spectrum, self.adjoint(weights))
