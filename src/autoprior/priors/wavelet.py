"""The wavelet Lasso prior, for signals with few large wavelet coefficients."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

import numpy as np
import pywt
from numpy import ndarray

from ..core import Problem, Shape
from ..search import Axis, Space
from ..solvers.primal_dual import Transform
from .setting_checks import check_choice
from .sparse import SparsePrior

WaveletName = Literal["haar", "sym4", "sym8"]
MAX_LEVELS = 7
BOUNDARY_MODE = "periodization"


@dataclass(frozen=True)
class WaveletLasso(SparsePrior):
    """The 1-norm of the detail coefficients of an orthonormal wavelet transform.

    In images and volumes, the channels of a coefficient are penalized as a group.

    Parameters
    ----------
    weight : float
        In multiples of the noise std or, if none is known, of 0.05 of the signal's std.
    wavelet : {"haar", "sym4", "sym8"}
        The wavelet, by its name in PyWavelets.

    Raises
    ------
    InputError
        If a setting is out of range.
    """

    name: ClassVar[str] = "wavelet"
    rank: ClassVar[int] = 3
    supported_ndims: ClassVar[tuple[int, ...]] = (1, 2, 3)

    wavelet: WaveletName = "sym4"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, "wavelet", get_args(WaveletName))

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the weights and two wavelets."""
        return Space(super().space(problem), wavelet=Axis(("haar", "sym4")))

    def transform(self, problem: Problem) -> Transform:
        """Return the wavelet transform with its approximation coefficients set to zero."""
        return _WaveletDetails(self.wavelet, problem.shape)


class _WaveletDetails:
    norm = 1.0

    def __init__(self, wavelet: str, shape: Shape) -> None:
        self.wavelet = wavelet
        self.joint: tuple[int, ...] = () if len(shape) == 1 else (-1,)
        # An axis too short for one level, such as a thin stack's depth, is not transformed.
        max_levels = [pywt.dwt_max_level(size, wavelet) for size in shape]
        self.axes = [axis for axis, count in enumerate(max_levels) if count] or [0]
        self.level_count = min(MAX_LEVELS, *(max_levels[axis] for axis in self.axes))
        # The transform is orthonormal only for sizes that are multiples of 2**level_count.
        self.padding = [(0, 0)] * (len(shape) + 1)
        for axis in self.axes:
            self.padding[axis] = (0, -shape[axis] % 2**self.level_count)
        self.unpadded = tuple(map(slice, shape))

    def forward(self, x: ndarray) -> ndarray:
        padded = np.pad(x, self.padding)
        levels = pywt.wavedecn(padded, self.wavelet, BOUNDARY_MODE, self.level_count, self.axes)
        coefficients, self.level_slices = pywt.coeffs_to_array(levels, axes=self.axes)
        coefficients[self.level_slices[0]] = 0
        return coefficients

    def adjoint(self, coefficients: ndarray) -> ndarray:
        levels = pywt.array_to_coeffs(coefficients, self.level_slices)
        return pywt.waverecn(levels, self.wavelet, BOUNDARY_MODE, self.axes)[self.unpadded]
