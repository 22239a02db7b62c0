"""Converts a multi-coil problem to a SENSE problem, so that single-image priors can solve it.

The coil compression, the maps and the noise level are computed from the given problem alone, so
k-space that was held out for validation never influences them.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from numpy import ndarray

from ..core import Fit, Hardware, Noise, Problem
from ..operators import Fourier, Sense
from ..operators.fourier import as_complex, as_pairs
from .calibration import extract_calibration_data
from .espirit import estimate_coil_maps
from .sampling import exclude_rounding_residue, select_outermost_samples

MAX_VIRTUAL_COILS = 12
"""More coils are compressed to this many principal components."""
NOISE_SAMPLE_FRACTION = 0.15
"""The outermost fraction of the samples, from which the noise level is estimated."""

type StartMethod[P] = Callable[[P, Problem, int, Hardware], Fit]


@dataclass(frozen=True, eq=False)
class CoilModel:
    """The SENSE form of a problem whose signal is one image for each coil.

    Attributes
    ----------
    problem : Problem
        The problem of the coil-combined image, with a noise level.
    operator : Sense
        The operator of `problem`.
    decompression : ndarray, complex, shape (coils, virtual coils)
        Maps virtual coil images to the original coils, at the original scale.
    """

    problem: Problem
    operator: Sense
    decompression: ndarray

    def compute_coil_images(self, x: ndarray) -> ndarray:
        """Convert an estimate of `problem` to one of shape (readout, phase, 2 * coils)."""
        virtual_images = self.operator.compute_coil_images(x.astype(np.float32))
        return as_pairs(np.tensordot(self.decompression, virtual_images, 1))


@dataclass
class _CacheEntry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    model: CoilModel | None = None


# A model has no reference to its key, so it is freed with the problem. The cache is not an
# attribute of the problem, which therefore pickles without locks or maps.
_cache = WeakKeyDictionary[Problem, _CacheEntry]()


def get_coil_model(problem: Problem) -> CoilModel:
    """Return the coil model of a problem with a `Fourier` operator, computing it on first use.

    Concurrent callers with the same problem wait for one computation.
    """
    entry = _cache.setdefault(problem, _CacheEntry())
    with entry.lock:
        if entry.model is None:
            entry.model = _build_coil_model(problem)
        return entry.model


def _build_coil_model(problem: Problem) -> CoilModel:
    operator = problem.operator
    assert isinstance(operator, Fourier)
    # The combined image has the energy of all coils. This scale restores a unit variance.
    scale = operator.coils**0.5
    kspace = as_complex(problem.y.astype(np.float32) / scale)
    samples = kspace[:, operator.sampled]
    eigenvectors = np.linalg.eigh(samples @ samples.conj().T).eigenvectors
    components = eigenvectors[:, ::-1][:, :MAX_VIRTUAL_COILS]
    kspace = np.tensordot(components.conj().T, kspace, 1)
    maps = estimate_coil_maps(extract_calibration_data(kspace, operator.sampled), operator.shape)
    sense = Sense(operator.sampled, maps)
    # The components are orthonormal, so the compression leaves the std of white noise unchanged.
    sense_problem = _build_sense_problem(sense, as_pairs(kspace), problem.noise_std / scale)
    return CoilModel(sense_problem, sense, scale * components)


def _build_sense_problem(operator: Sense, y: ndarray, noise_std: float) -> Problem:
    """Return the problem with `noise_std`, or with an estimate if `noise_std` is zero.

    The outermost samples hold noise and detail that no prior predicts. Both set the
    regularization weight, so their RMS is the estimate.
    """
    if not noise_std:
        has_noise = exclude_rounding_residue(np.linalg.norm(y, axis=-1), operator.sampled)
        outer_samples = y[select_outermost_samples(has_noise, NOISE_SAMPLE_FRACTION)]
        noise_std = float(np.sqrt(np.mean(outer_samples**2)))
    return Problem(operator, y, Noise(noise_std))


class _CoilImageFit(Fit):
    """Wraps a fit of the combined image, and returns its estimates as coil images."""

    def __init__(self, fit: Fit, model: CoilModel) -> None:
        self.fit = fit
        self.model = model
        self.nbytes = fit.nbytes + 4 * model.operator.maps.nbytes

    def advance(self, steps: int) -> None:
        self.fit.advance(steps)

    def estimate(self) -> ndarray:
        return self.model.compute_coil_images(self.fit.estimate())


def with_coil_maps[P](start: StartMethod[P]) -> StartMethod[P]:
    """Decorate `Prior.start`, so that it receives k-space as a `Sense` problem with a noise level.

    Problems of other operators pass through unchanged. All candidates that are fitted to one
    problem share its coil maps.
    """

    @functools.wraps(start)
    def start_with_coil_maps(prior: P, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        operator = problem.operator
        if isinstance(operator, Sense):
            y = problem.y.astype(np.float32)
            problem = _build_sense_problem(operator, y, problem.noise_std)
        elif isinstance(operator, Fourier):
            model = get_coil_model(problem)
            return _CoilImageFit(start(prior, model.problem, seed, hardware), model)
        return start(prior, problem, seed, hardware)

    return start_with_coil_maps
