"""Block DCT spectra of a signal. The noise is estimated from the flattest blocks."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn

from ..core import Shape
from ..numerics.dct import compute_laplacian_spectrum

BLOCK_SHAPE = {1: (64,), 2: (8, 8), 3: (4, 8, 8)}
"""By number of axes."""
MAX_BLOCK_COUNT = {1: 40_000, 2: 40_000, 3: 10_000}
"""The approximate limit on blocks times channels, by number of axes."""
MIN_BLOCK_COUNT = 30
"""A spectrum is averaged over at least this many blocks."""
MAX_CLIPPED_FRACTION = 0.05
"""A block is excluded if more of its samples are at a clipping limit."""
MIN_USABLE_FRACTION = 0.1
"""With fewer usable blocks, as in a line drawing, no block is excluded."""
MAX_HISTOGRAM_SAMPLES = 200_000
MIN_HISTOGRAM_LEVELS = 30
CLIPPING_COUNT_RATIO = 5
"""The minimum is a clipping limit if it is this many times as frequent as the next value."""


@dataclass(frozen=True, eq=False)
class BlockSpectra:
    """The DCT coefficients of overlapping blocks.

    Attributes
    ----------
    coefficients : ndarray of shape (blocks, channels, frequencies)
    shape : tuple of int
        The shape of one block, whose product is the number of frequencies.
    """

    coefficients: ndarray
    shape: Shape

    @classmethod
    def from_signal(cls, y: ndarray) -> BlockSpectra:
        """Transform blocks of `y`, (*shape, channels), except constant and clipped ones."""
        ndim = y.ndim - 1
        sizes = zip(BLOCK_SHAPE[ndim], y.shape[:-1], strict=True)
        shape = tuple(min(block_size, max(size // 2, 1)) for block_size, size in sizes)
        step = max(max(shape) // 4, math.ceil((y.size / MAX_BLOCK_COUNT[ndim]) ** (1 / ndim)))
        windows = sliding_window_view(y, shape, tuple(range(ndim)))
        blocks = windows[(slice(None, None, step),) * ndim]
        blocks = blocks.reshape(-1, y.shape[-1], *shape).astype(np.float64)
        usable = _find_usable_blocks(blocks.reshape(*blocks.shape[:2], -1), y)
        if usable.mean() > MIN_USABLE_FRACTION:
            blocks = blocks[usable]
        coefficients = dctn(blocks, axes=range(2, 2 + ndim), norm="ortho")
        return cls(coefficients.reshape(*blocks.shape[:2], -1), shape)

    @property
    def ndim(self) -> int:
        """The number of axes of a block."""
        return len(self.shape)

    @cached_property
    def laplacian(self) -> ndarray:
        """The Laplacian's eigenvalue at each frequency, of shape (frequencies,)."""
        return compute_laplacian_spectrum(self.shape).ravel()

    @cached_property
    def _ranked_coefficients(self) -> ndarray:
        """Each half of the frequencies, with blocks sorted by their energy in the other half.

        Sorting by the same coefficients would bias the estimate toward low noise.
        """
        ranked = np.empty(self.coefficients.shape)
        is_odd = np.indices(self.shape).sum(0).ravel() % 2 == 1
        weights = (self.laplacian > 0) / (self.laplacian + 1)
        for half in (is_odd, ~is_odd):
            energy = (self.coefficients**2).sum(1) @ (weights * ~half)
            ranked[..., half] = self.coefficients[..., half][np.argsort(energy)]
        return ranked

    def select_band(self, min_laplacian: float) -> ndarray:
        """Return a boolean mask of the frequencies whose eigenvalue exceeds `min_laplacian`.

        In a volume, frequencies that are constant along the first axis are excluded: they hold
        the texture that frames have in common, which does not follow an isotropic power law.
        """
        in_band = self.laplacian > min_laplacian
        if self.ndim == 3 and self.shape[0] > 1:
            in_band[: math.prod(self.shape[1:])] = False
        return in_band

    def select_flattest(self, fraction: float) -> ndarray:
        """Return the coefficients of the `fraction` of blocks with the least energy."""
        count = math.ceil(fraction * len(self.coefficients))
        return self._ranked_coefficients[: max(count, MIN_BLOCK_COUNT)]

    def compute_power(self, fraction: float) -> ndarray:
        """Return the mean power spectrum, (frequencies,), of the flattest `fraction` of blocks."""
        return np.mean(self.select_flattest(fraction) ** 2, (0, 1))


def _find_usable_blocks(blocks: ndarray, y: ndarray) -> ndarray:
    """Mark the blocks, (blocks, channels, samples), that are neither constant nor clipped."""
    is_constant = (np.ptp(blocks, axis=2) == 0).all(1)
    is_clipped = (blocks == y.max()).mean((1, 2)) > MAX_CLIPPED_FRACTION
    if is_clipped_below(y):
        is_clipped |= (blocks == y.min()).mean((1, 2)) > MAX_CLIPPED_FRACTION
    return ~(is_constant | is_clipped)


def is_clipped_below(y: ndarray) -> bool:
    """Test for a histogram spike at the minimum, which photon counts of zero do not produce."""
    samples = y.ravel()[:: 1 + y.size // MAX_HISTOGRAM_SAMPLES]
    _, counts = np.unique(samples, return_counts=True)
    return len(counts) > MIN_HISTOGRAM_LEVELS and counts[0] > CLIPPING_COUNT_RATIO * counts[1]
