"""The non-local patch prior: groups of similar patches in an image have nearly low rank."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy import ndarray

from ...core import Hardware, Noise, Problem, ProblemKind
from ...numerics.dct import apply_dct_filter, resize_dct
from ...search import Axis, Space
from ...solvers.plug_and_play import Denoiser
from ..denoiser import DenoiserPrior, Schedule
from ..setting_checks import check_flags, check_integer, check_number, check_positive
from ..smoothness import Smoothness

if TYPE_CHECKING:
    from .groups import PatchMatcher

MIN_IMAGE_SIZE = 8
MIN_PATCH_SIZE = 2
MAX_PATCH_SIZE = 32
MIN_GROUP_SIZE = 2
MAX_GROUP_SIZE = 256

MIN_NOISE_STD = 1e-4
MIN_NOISE_SPECTRUM = 0.03
"""Lower bound on the relative noise power at a frequency, which limits the whitening gain."""
INITIAL_TENSION = 0.15
"""The tension of the biharmonic interpolation from which inpainting starts."""

DEFAULT_SCHEDULE = Schedule(first_std=0.5, last_std=0.06, momentum=0.85)
KSPACE_FIRST_STD = 1.0
"""The first rounds must remove aliasing, whose strength does not depend on the noise."""
INTERPOLATION_FIRST_STD = 0.65
INTERPOLATION_LAST_STD = 0.02


@dataclass(frozen=True)
class Patches(DenoiserPrior):
    """Wiener filtering of groups of similar patches, with each group's own covariance.

    Parameters
    ----------
    side : int
        The width and height of a patch in pixels, from 2 to 32.
    group : int
        The number of patches in a group, from 2 to 256.
    spacing : int
        The distance in pixels between the reference patches, each of which has a group.
    rounds : int
        The number of iterations, over which the assumed noise level decays.
    strength : float
        Scales the noise variance that the filters assume.
    radius : int
        The search radius for similar patches, in pixels.
    apart : bool
        Whether plug-and-play filters each channel separately, which suits an MRI image whose
        imaginary part is small.
    scale : int
        Denoising runs on a copy that is downsampled by this factor, which suits an oversampled
        image.
    noise : float
        The noise std that is assumed if the problem has no noise model, as a fraction of the
        measurements' std.

    Raises
    ------
    InputError
        If a setting is out of range.
    """

    name: ClassVar[str] = "patches"
    rank: ClassVar[int] = 6
    supported_ndims: ClassVar[tuple[int, ...]] = (2,)
    compiled: ClassVar[bool] = True

    side: int = 6
    group: int = 64
    spacing: int = 4
    rounds: int = 8
    strength: float = 1.0
    radius: int = 23
    apart: bool = field(default=False, repr=False)
    scale: int = field(default=1, repr=False)
    noise: float = field(default=0.0, repr=False)

    def __post_init__(self) -> None:
        check_integer(self, "side", MIN_PATCH_SIZE, MAX_PATCH_SIZE)
        check_integer(self, "group", MIN_GROUP_SIZE, MAX_GROUP_SIZE)
        for setting in ("spacing", "rounds", "radius", "scale"):
            check_integer(self, setting, 1)
        check_positive(self, "strength")
        check_number(self, "noise", 0)
        check_flags(self, "apart")

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether each axis has at least `MIN_IMAGE_SIZE` pixels."""
        return min(problem.shape) >= MIN_IMAGE_SIZE

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the patch sizes and strengths."""
        return Space(
            side=Axis((4, 6, 10, 16), resolution=1, lowest=MIN_PATCH_SIZE, highest=MAX_PATCH_SIZE),
            strength=Axis((0.25, 0.5, 1.0, 4.0), resolution=0.1, lowest=0.1),
        )

    def denoise(self, x: ndarray, variance: float) -> ndarray:
        """Match and filter the patches of `x`, (height, width, channels), once."""
        from .filters import GroupDenoiser  # Numba is slow to import.

        matcher = self._build_matcher(seed=0, hardware=Hardware())
        return GroupDenoiser(matcher, per_channel=self.apart)(x, variance)

    def build_denoiser(self, problem: Problem, seed: int, hardware: Hardware) -> Denoiser:
        """Return a denoiser that reuses its groups, and skips those without a missing pixel."""
        from .filters import GroupDenoiser  # Numba is slow to import.

        missing = None
        if problem.has_exact_samples:
            missing = np.any(~problem.operator.measured, -1)
        matcher = self._build_matcher(seed, hardware)
        return GroupDenoiser(matcher, per_channel=self.apart, missing=missing)

    def get_schedule(self, problem: Problem) -> Schedule:
        """Return the noise levels for interpolation, k-space or any other operator."""
        schedule = replace(DEFAULT_SCHEDULE, strength=self.strength)
        if problem.has_exact_samples:
            first_std = INTERPOLATION_FIRST_STD * self.strength
            return replace(schedule, first_std=first_std, last_std=INTERPOLATION_LAST_STD)
        if problem.kind == ProblemKind.KSPACE:
            return replace(schedule, first_std=KSPACE_FIRST_STD)
        return schedule

    def compute_initial_estimate(self, problem: Problem) -> ndarray:
        """Return the smoothness prior's estimate at degree 2."""
        tension = INITIAL_TENSION if problem.kind == ProblemKind.IMPUTATION else 0.0
        return Smoothness(degree=2, tension=tension).solve(problem)

    def iterate_plug_and_play(
        self, problem: Problem, seed: int, hardware: Hardware
    ) -> Iterator[ndarray]:
        """Yield the estimate after each round, assuming `noise` if the problem states none."""
        if problem.noise is None and self.noise:
            measurement_std = float(problem.y[problem.operator.measured].std())
            problem = replace(problem, noise=Noise(self.noise * measurement_std))
        yield from super().iterate_plug_and_play(problem, seed, hardware)

    def iterate_denoising(
        self, problem: Problem, seed: int, hardware: Hardware
    ) -> Iterator[ndarray]:
        """Whiten the noise, and yield the estimate after each round of progressive denoising."""
        from .filters import iterate_progressive_denoising  # Numba is slow to import.

        noise = problem.noise or Noise()
        std = max(problem.noise_std, MIN_NOISE_STD) * self.strength**0.5
        matcher = self._build_matcher(seed, hardware)
        if self.scale == 1 and not any(noise.correlation):
            whitened = (problem.y / std).astype(np.float32)
            for estimate in iterate_progressive_denoising(whitened, matcher, self.rounds):
                yield std * estimate
            return

        spectrum = noise.compute_spectrum(problem.shape)
        noise_amplitude = std * np.sqrt(spectrum.clip(MIN_NOISE_SPECTRUM))
        reduced_shape = tuple(max(size // self.scale, MIN_IMAGE_SIZE) for size in problem.shape)
        whitened = resize_dct(apply_dct_filter(problem.y, 1 / noise_amplitude), reduced_shape)
        for estimate in iterate_progressive_denoising(whitened, matcher, self.rounds):
            yield apply_dct_filter(resize_dct(estimate, problem.shape), noise_amplitude)

    def _build_matcher(self, seed: int, hardware: Hardware) -> PatchMatcher:
        from .groups import PatchMatcher  # Numba is slow to import.

        return PatchMatcher(
            patch_size=self.side,
            group_size=self.group,
            spacing=self.spacing,
            radius=self.radius,
            rng=np.random.default_rng(seed),
            hardware=hardware,
        )
