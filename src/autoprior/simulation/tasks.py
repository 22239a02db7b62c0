"""Simulated degradations, specified by strings such as `random:0.75`."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from ..core import Noise, Operator, Problem, Shape, derive_seed
from ..core.arguments import validate_noise_std
from ..errors import InputError
from ..kspace.sampling import build_line_mask
from ..kspace.scan import Scan
from ..operators import Blur, Circulant, Downsample, Identity, Mask

TASK_PARAMETERS = {
    "random": "FRACTION",
    "block": "FRACTION",
    "compress": "COUNT",
    "noise": "STD",
    "poisson": "PEAK",
    "blur": "STD",
    "downsample": "FACTOR",
    "mri": "ACCELERATION[:CENTER]",
    "mri-equispaced": "ACCELERATION[:CENTER]",
}
"""The syntax of each task, after its name and a colon."""
BLOCK_SIZES = {1: 16, 2: 8}
"""The size of a missing block along each axis, by the number of signal axes."""
CENTER_FRACTION_OF_SAMPLED = 0.32
"""The default center is this fraction of the sampled lines: 8% of all at 4x, as in fastMRI."""
MAX_PHOTON_COUNT = 1e18
"""NumPy draws Poisson counts as 64-bit integers."""


@dataclass(frozen=True)
class Task:
    """A degradation and its parameter.

    Attributes
    ----------
    kind : str
        A key of `TASK_PARAMETERS`.
    amount : float
        Its parameter. A FRACTION is the fraction of the samples that is missing.
    center_fraction : float, optional
        For MRI, the fraction of all lines that form the fully sampled center.
    """

    kind: str
    amount: float
    center_fraction: float | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a specification such as "random:0.5", or raise `InputError`."""
        if not isinstance(text, str):
            raise InputError(f"task must be a string such as 'random:0.5', got {text!r}")
        kind, _, arguments = text.strip().lower().partition(":")
        if kind not in TASK_PARAMETERS:
            choices = ", ".join(f"{name}:{syntax}" for name, syntax in TASK_PARAMETERS.items())
            raise InputError(f"unknown task {text!r}; use one of {choices}")
        syntax = TASK_PARAMETERS[kind]
        try:
            amount, *optional = map(float, arguments.split(":", maxsplit=syntax.count(":")))
        except ValueError:
            raise InputError(f"task must have the form {kind}:{syntax}, got {text!r}") from None
        parameter = syntax.partition("[")[0]
        if parameter == "FRACTION" and not 0 < amount < 1:
            raise InputError(f"the task's FRACTION must be between 0 and 1, got {text!r}")
        if not 0 < amount < math.inf:
            raise InputError(f"the task's {parameter} must be finite and > 0, got {text!r}")
        if parameter in ("COUNT", "FACTOR") and not amount.is_integer():
            raise InputError(f"the task's {parameter} must be an integer, got {text!r}")
        return cls(kind, amount, *optional)

    @property
    def is_mri(self) -> bool:
        """Whether the task undersamples k-space, and so applies to a `Scan`."""
        return self.kind.startswith("mri")

    def build_operator(self, shape: Shape, channels: int, seed: int) -> Operator:
        """Return the forward operator for a signal of shape (*shape, channels)."""
        match self.kind:
            case "random" | "block":
                block_size = BLOCK_SIZES[len(shape)] if self.kind == "block" else 1
                return Mask.random(shape, self.amount, channels, block_size, seed)
            case "compress":
                return Circulant.random(shape, int(self.amount), channels, seed)
            case "blur":
                return Blur(shape, self.amount, channels)
            case "downsample":
                return Downsample(shape, int(self.amount), channels)
        return Identity(shape, channels)

    def simulate_measurements(
        self, x: ndarray, seed: int, noise: float = 0.0, full_scale: float = 1
    ) -> Problem:
        """Degrade a series or image.

        Parameters
        ----------
        x : ndarray, shape (*signal shape, channels)
        seed : int
        noise : float
            The standard deviation of additional Gaussian noise, in the units of `x`.
        full_scale : float
            The value of `x` at which a Poisson task counts `amount` photons on average.
        """
        noise = validate_noise_std(noise)
        operator = self.build_operator(x.shape[:-1], x.shape[-1], derive_seed(seed, "operator"))
        rng = np.random.default_rng(derive_seed(seed, "noise"))
        y = operator.forward(np.asarray(x, np.float64))
        gain = 0.0
        if self.kind == "poisson":
            gain = full_scale / self.amount
            y = gain * _draw_photon_counts(y / gain, rng)
        std = math.hypot(noise, self.amount) if self.kind == "noise" else noise
        return Problem(operator, y + std * rng.standard_normal(y.shape), Noise(std, gain))

    def build_line_mask(self, shape: Shape, seed: int) -> ndarray:
        """Return an MRI task's sampling mask, of `shape` (readout, phase)."""
        center_fraction = self.center_fraction
        if center_fraction is None:
            center_fraction = CENTER_FRACTION_OF_SAMPLED / self.amount
        equispaced = self.kind == "mri-equispaced"
        return build_line_mask(
            shape, self.amount, center_fraction, equispaced, derive_seed(seed, "lines")
        )

    def undersample_scan(self, scan: Scan, noise: float, seed: int) -> Scan:
        """Keep an MRI task's lines. `noise` is the std added to each real and imaginary part."""
        noise = validate_noise_std(noise)
        scan = scan.apply_mask(self.build_line_mask(scan.grid_shape, seed))
        if not noise:
            return scan
        rng = np.random.default_rng(seed % 2**64)  # NumPy refuses negative seeds.
        pairs = rng.normal(0, noise, (*scan.kspace.shape, 2))
        complex_noise = pairs.view(complex)[..., 0].astype(scan.kspace.dtype)
        is_measured = scan.kspace.any(1, keepdims=True)
        return replace(scan, kspace=scan.kspace + complex_noise * is_measured)


def _draw_photon_counts(rates: ndarray, rng: np.random.Generator) -> ndarray:
    if rates.min() < 0:
        raise InputError("a poisson task needs a signal with no negative values")
    if rates.max() > MAX_PHOTON_COUNT:
        raise InputError(
            f"a poisson task allows a mean of {MAX_PHOTON_COUNT:g} photons per sample,"
            f" got {rates.max():g}"
        )
    return rng.poisson(rates)
