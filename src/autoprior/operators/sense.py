"""The SENSE model of parallel MRI: each coil measures one image times its sensitivity map."""

from typing import Self

import numpy as np
from array_api_compat import array_namespace
from numpy import ndarray

from ..core import Array
from ..errors import InputError
from .fourier import Fourier, as_complex, as_pairs


class Sense(Fourier):
    """Sample ``y_c = M F (S_c x)`` for each coil c (Pruessmann et al., 1999).

    The signal has shape (readout, phase, 2 * sets): one complex image for each set of maps.

    Parameters
    ----------
    sampled : ndarray of bool, shape (readout, phase)
        The k-space mask M.
    maps : ndarray of complex, shape ([sets,] coils, readout, phase)
        The sensitivity maps S. Several sets model an object that exceeds the field of view.

    Raises
    ------
    InputError
        If the shapes of `maps` and `sampled` do not match.
    """

    def __init__(self, sampled: ndarray, maps: ndarray) -> None:
        if np.ndim(maps) not in (3, 4) or np.shape(maps)[-2:] != np.shape(sampled):
            raise InputError(f"maps of shape {np.shape(maps)} do not fit {np.shape(sampled)}")
        self.maps = np.array(maps, np.complex64, order="C", ndmin=4)
        super().__init__(sampled, self.maps.shape[1])
        self.channels = 2 * len(self.maps)
        self._conjugate_maps = self.maps.conj()

    def replace_mask(self, sampled: ndarray) -> Self:
        """Return the same operator with the k-space mask `sampled`."""
        return type(self)(sampled, self.maps)

    def compute_coil_images(self, x: Array) -> Array:
        """Multiply each image by its maps and sum over sets, giving (coils, readout, phase)."""
        pairs = zip(self.maps, as_complex(x), strict=True)
        first, *others = (maps * image for maps, image in pairs)
        return sum(others, first)

    def _combine_coil_images(self, images: Array) -> Array:
        combined = [(maps * images).sum(0) for maps in self._conjugate_maps]
        return as_pairs(array_namespace(images).stack(combined))

    def estimate_norm(self) -> float:
        """Return the largest root sum of squares of the maps, a bound for orthogonal sets."""
        return float(np.linalg.norm(self.maps, axis=1).max())
