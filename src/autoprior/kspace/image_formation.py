"""Forms the output images from the completed k-space of each coil."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..operators.fourier import centred_fft
from .magnitude import Magnitude
from .partial_fourier import recover_partial_fourier
from .scan import Scan
from .whitening import mix_coils

SMOOTHING_FRACTION = 1 / 48
"""The std of the window that estimates the local coil weights, as a fraction of the image."""
WEIGHT_ITERATIONS = 2
BACKGROUND_QUANTILE = 0.1
BACKGROUND_MULTIPLE = 5
"""Pixels below this multiple of `BACKGROUND_QUANTILE` of the local energy are background."""
MAX_BACKGROUND_ENERGY = 0.01
"""Bounds that threshold, relative to the peak energy, for an image that has no background."""


def form_images(
    scan: Scan,
    estimates: Sequence[Magnitude],
    *,
    whitening: ndarray | None = None,
    maps: ndarray | None = None,
    is_complex: bool = False,
) -> list[ndarray]:
    """Recover partial Fourier, interpolate, and combine the coils of each slice of `scan`.

    All frames of a slice share their coil weights, so ratios and phase differences between frames
    are those of the object.

    Parameters
    ----------
    scan : Scan
    estimates : sequence of Magnitude
        The completed k-space of each slice.
    whitening : ndarray, complex, shape (coils, coils), optional
        The matrix that was applied to the coils. The images get the intensity of the original
        coils' root sum of squares, and keep the signal-to-noise ratio of the whitened ones.
    maps : ndarray, complex, shape (slices, sets, coils, readout, phase), optional
        The first set is the phase reference. By default, the scan's principal virtual coil is.
    is_complex : bool
        Whether the images have a phase.

    Returns
    -------
    list of ndarray
        The uncropped image of each slice.
    """
    geometry = scan.geometry
    kspaces = _recover_omitted_lines(scan, [estimate.kspace for estimate in estimates])
    images = []
    for kspace, estimate in zip(kspaces, estimates, strict=True):
        images.append(Magnitude(geometry.interpolate_kspace(kspace), estimate.noise_energy).image)
    if whitening is None and not is_complex:
        return images

    virtual_coil = _find_principal_coil(kspaces)
    for position in range(scan.position_count):
        indices = range(position, scan.slice_count, scan.position_count)
        brightest = max(indices, key=lambda index: images[index].sum())
        weights = _estimate_weights(_compute_coil_images(scan, kspaces[brightest]), virtual_coil)
        gain: ndarray | float = 1.0
        if whitening is not None:
            gain = _compute_gain(whitening, weights, images[brightest])
        for index in indices:
            images[index] = gain * images[index]
            if not is_complex:
                continue
            if maps is not None:
                weights = _compute_coil_images(scan, centred_fft(maps[index, 0]))
            combined = np.sum(weights.conj() * _compute_coil_images(scan, kspaces[index]), 0)
            images[index] = images[index] * np.exp(1j * np.angle(combined))
    return images


def _compute_coil_images(scan: Scan, kspace: ndarray) -> ndarray:
    interpolated = scan.geometry.interpolate_kspace(kspace.astype(np.complex128))
    return centred_fft(interpolated, inverse=True)


def _recover_omitted_lines(scan: Scan, kspaces: list[ndarray]) -> list[ndarray]:
    """Return the k-space of each slice, with partial Fourier recovered along every axis."""
    kspaces = kspaces.copy()
    for index, mask in enumerate(scan.sampling_masks):
        if coverages := scan.find_partial_fourier(mask):
            images = recover_partial_fourier(centred_fft(kspaces[index], inverse=True), coverages)
            kspaces[index] = centred_fft(images)
    if scan.slice_coverage is None:
        return kspaces
    for start in range(0, scan.slice_count, scan.slice_coverage.size):
        slab = slice(start, start + scan.slice_coverage.size)
        volume = np.stack(kspaces[slab], 1)
        for coil_kspace in volume:  # One coil at a time bounds the memory.
            image = centred_fft(coil_kspace, inverse=True)
            coil_kspace[:] = centred_fft(recover_partial_fourier(image, {-3: scan.slice_coverage}))
        kspaces[slab] = volume.swapaxes(0, 1)
    return kspaces


def _find_principal_coil(kspaces: Sequence[ndarray]) -> ndarray:
    """Return the unit (coils,) vector with the most energy. Its largest entry is positive."""
    matrices = (kspace.reshape(len(kspace), -1).astype(np.complex128) for kspace in kspaces)
    covariance = sum(matrix @ matrix.conj().T for matrix in matrices)
    vector = np.linalg.eigh(covariance).eigenvectors[:, -1]
    return vector * np.exp(-1j * np.angle(vector[np.abs(vector).argmax()]))


def _estimate_weights(coil_images: ndarray, virtual_coil: ndarray) -> ndarray:
    """Return unit sensitivity vectors, of shape (coils, rows, columns), as in Walsh et al. (2000).

    They result from power iteration on the local coil covariance, in which the object's phase
    cancels. It starts from `virtual_coil`, which thereby becomes the phase reference.
    """
    widths = SMOOTHING_FRACTION * np.array([0, *coil_images.shape[1:]])
    weights = np.broadcast_to(virtual_coil[:, None, None], coil_images.shape)
    for _ in range(WEIGHT_ITERATIONS):
        combined = np.sum(weights.conj() * coil_images, 0)
        product = ndimage.gaussian_filter(coil_images * combined.conj(), widths)
        norms = np.linalg.norm(product, axis=0)
        weights = np.divide(product, norms, out=weights.copy(), where=norms > 0)
    return weights


def _compute_gain(whitening: ndarray, weights: ndarray, image: ndarray) -> ndarray:
    """Return the factor that gives the whitened `image` the intensity of the original coils.

    It is |W^-1 s| for the unit sensitivity s. In the background s is noise, so the mean is used.
    """
    local_gain = np.linalg.norm(mix_coils(np.linalg.inv(whitening), weights), axis=0)
    if not image.any():
        return local_gain
    widths = SMOOTHING_FRACTION * np.array(image.shape)
    energy = ndimage.gaussian_filter((image / image.max()) ** 2, widths)
    threshold = BACKGROUND_MULTIPLE * np.quantile(energy, BACKGROUND_QUANTILE)
    threshold = np.clip(threshold, np.finfo(float).eps, MAX_BACKGROUND_ENERGY)
    confidence = energy**2 / (energy**2 + threshold**2)
    return confidence * local_gain + (1 - confidence) * np.average(local_gain, weights=energy)
