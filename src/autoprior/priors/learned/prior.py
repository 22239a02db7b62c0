"""The `learned` prior: the packaged denoising networks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy import ndarray

from ...core import Hardware, Problem
from ...search import Axis, Space
from ...solvers.plug_and_play import Denoiser
from ..denoiser import DenoiserPrior, Schedule
from ..setting_checks import check_flags, check_integer, check_positive

MIN_IMAGE_SIZE = 8
MAX_PASSES = 8
COLOR_CHANNEL_COUNT = 3


@dataclass(frozen=True)
class Learned(DenoiserPrior):
    """A convolutional denoiser that was trained only on simulated images and noise.

    Parameters
    ----------
    blind : bool
        In denoising, whether to use the network that is not given the noise level. It also
        removes correlated and camera noise. Plug-and-play always gives the level.
    passes : int
        The number of rotated and mirrored copies whose estimates are averaged, from 1 to 8.
    strength : float
        Scales the noise variance that the network is given.
    apart : bool
        Whether three channels are denoised separately, and not as a colour image. Any other
        number of channels always is.
    rounds : int
        The number of plug-and-play iterations. Denoising takes one step.

    Raises
    ------
    InputError
        If a setting is out of range.
    """

    name: ClassVar[str] = "learned"
    rank: ClassVar[int] = 5
    supported_ndims: ClassVar[tuple[int, ...]] = (2,)
    compiled: ClassVar[bool] = True

    blind: bool = False
    passes: int = 1
    strength: float = 1.0
    apart: bool = False
    rounds: int = 12

    def __post_init__(self) -> None:
        check_flags(self, "blind", "apart")
        check_integer(self, "passes", 1, MAX_PASSES)
        check_positive(self, "strength")
        check_integer(self, "rounds", 1)

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether each axis has at least `MIN_IMAGE_SIZE` pixels."""
        return min(problem.shape) >= MIN_IMAGE_SIZE

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the strengths."""
        return Space(strength=Axis((0.5, 1.0, 2.0), resolution=0.1, lowest=0.1))

    def canonicalize(self, problem: Problem) -> Self:
        """Reset `apart` where it has no effect."""
        return self if problem.channels == COLOR_CHANNEL_COUNT else replace(self, apart=False)

    def turn(self, hardware: Hardware) -> AbstractContextManager:
        """Return the device lock, unless the fit runs on the CPU."""
        if hardware.device == "cpu":
            return super().turn(hardware)
        from ..networks.torch_state import lock_device  # PyTorch is slow to import.

        return lock_device()

    def denoise(self, x: ndarray, variance: float) -> ndarray:
        """Remove white noise of `variance` from `x`, (height, width, channels), on the CPU."""
        return self._denoise_white(Hardware(), x, variance)

    def build_denoiser(self, problem: Problem, seed: int, hardware: Hardware) -> Denoiser:
        """Return a denoiser that runs on `hardware`."""
        return partial(self._denoise_white, hardware)

    def get_schedule(self, problem: Problem) -> Schedule:
        """Return the default noise levels, at this prior's `strength`."""
        return Schedule(strength=self.strength)

    def iterate_denoising(
        self, problem: Problem, seed: int, hardware: Hardware
    ) -> Iterator[ndarray]:
        """Yield the estimate from the image in its own units, as the networks were trained."""
        transform = problem.transform
        std = np.asarray(problem.noise_std * self.strength**0.5)
        if transform is None:
            yield self._run_network(hardware, problem.y, None if self.blind else std)
            return
        std_map = std * np.linalg.norm(transform.mixing, axis=0) * transform.std
        image = transform.invert(problem.y)
        yield transform.apply(self._run_network(hardware, image, None if self.blind else std_map))

    def _denoise_white(self, hardware: Hardware, x: ndarray, variance: float) -> ndarray:
        return self._run_network(hardware, x, np.sqrt(variance))

    def _run_network(self, hardware: Hardware, image: ndarray, std: ndarray | None) -> ndarray:
        from ..networks.torch_state import limit_torch_threads  # PyTorch is slow to import.
        from .inference import denoise_image

        if not np.isfinite(image).all():
            raise FloatingPointError("the input of the network is not finite")
        with limit_torch_threads(hardware.threads):
            return denoise_image(
                image,
                std,
                is_rgb=image.shape[-1] == COLOR_CHANNEL_COUNT and not self.apart,
                ensemble_size=self.passes,
                device=hardware.device,
            ).image
