"""Full-reference quality metrics, with fastMRI's conventions.

The `compute_*` functions take arrays of shape (*signal shape, channels). `peak` is the data range.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from .core.arrays import Kind, SignalLayout
from .errors import InputError

SSIM_WINDOW_SIZE = 7
MIN_MULTISCALE_SIZE = 41
"""The smallest image size for which MS-SSIM and VIF are computed."""
MS_SSIM_WEIGHTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])
"""The exponent of each scale (Wang, Simoncelli and Bovik, 2003)."""
MIN_COARSEST_SIZE = 12.5
"""MS-SSIM omits the scales at which the image is smaller than this."""
VIF_PEAK = 255
"""VIF's model of visual noise assumes this data range."""
MIN_RELATIVE_MSE = 1e-30
"""It caps the PSNR of an exact estimate at 300 dB."""

type Metric = Callable[[ndarray, ndarray, float], float]


def compute_psnr(estimate: ndarray, truth: ndarray, peak: float) -> float:
    """Return the peak signal-to-noise ratio, 10 log10(peak**2 / MSE), in dB."""
    relative_mse = np.mean(((estimate - truth) / peak) ** 2)
    return float(-10 * np.log10(max(relative_mse, MIN_RELATIVE_MSE)))


def compute_ssim(estimate: ndarray, truth: ndarray, peak: float) -> float:
    """Return the mean SSIM over a uniform window. A smaller signal raises `InputError`."""
    from skimage.metrics import structural_similarity  # Slow to import.

    if min(truth.shape[:-1]) < SSIM_WINDOW_SIZE:
        raise InputError(
            f"SSIM needs at least {SSIM_WINDOW_SIZE} samples along each axis,"
            f" got shape {truth.shape[:-1]}"
        )
    return float(
        structural_similarity(
            estimate, truth, win_size=SSIM_WINDOW_SIZE, data_range=peak, channel_axis=-1
        )
    )


def compute_ms_ssim(estimate: ndarray, truth: ndarray, peak: float) -> float:
    """Return the multi-scale SSIM of an image, over five scales or as many as its size allows."""
    from torchmetrics.functional.image import multiscale_structural_similarity_index_measure

    scale_count = 1 + int(np.log2(min(truth.shape[:-1]) / MIN_COARSEST_SIZE))
    weights = MS_SSIM_WEIGHTS[:scale_count]
    return float(
        multiscale_structural_similarity_index_measure(
            _convert_to_batch(estimate / peak),
            _convert_to_batch(truth / peak),
            data_range=1,
            betas=tuple((weights / weights.sum()).tolist()),
        )
    )


def compute_vif(estimate: ndarray, truth: ndarray, peak: float) -> float:
    """Return the pixel-domain visual information fidelity of an image."""
    from torchmetrics.functional.image import visual_information_fidelity

    unit = peak / VIF_PEAK
    return float(
        visual_information_fidelity(
            _convert_to_batch(estimate / unit), _convert_to_batch(truth / unit)
        )
    )


METRICS: dict[str, Metric] = {"psnr": compute_psnr, "ssim": compute_ssim}
"""The metrics that apply to series and images alike, by name."""


def compare(estimate: Any, reference: Any, *, kind: Kind | None = None) -> dict[str, float]:
    """Measure the quality of an estimate against a reference.

    The peak is the maximum of `reference`, less its minimum if that is negative. Samples where
    `reference` is not finite, or `estimate` is NaN, are excluded, and only PSNR is then returned.

    Parameters
    ----------
    estimate, reference : array_like
        Real series of shape (time[, columns]) or images of shape (height, width[, channels]), with
        the same shape and units.
    kind : {"series", "image"}, optional
        How to interpret a matrix. It is inferred from the shape if omitted.

    Returns
    -------
    dict of str to float
        "PSNR" in dB; "SSIM" if each axis has at least 7 samples; "MS-SSIM" and "VIF" for an image
        with at least 41 along each axis.

    Raises
    ------
    InputError
        If the shapes differ, `estimate` is infinite where `reference` is finite, no sample is
        finite in both, or the peak is zero.
    """
    estimate_values = SignalLayout.from_data(estimate, kind).values
    reference_values = SignalLayout.from_data(reference, kind).values
    _check_shapes(estimate_values, reference_values)
    if count := np.sum(np.isinf(estimate_values) & np.isfinite(reference_values)):
        raise InputError(f"estimate must not be infinite, but {count} of its values are")
    return compute_metrics(estimate_values, reference_values)


def compute_metrics(estimate: ndarray, truth: ndarray) -> dict[str, float]:
    """Return the metrics of `compare`, for arrays whose last axis is channels or slices."""
    _check_shapes(estimate, truth)
    estimate = estimate.astype(float)
    truth = truth.astype(float)
    is_finite = np.isfinite(truth) & np.isfinite(estimate)
    if not is_finite.any():
        raise InputError("no sample is finite in both the estimate and the reference")
    finite_truth = truth[is_finite]
    peak = finite_truth.max() - min(finite_truth.min(), 0)
    if not peak:
        raise InputError(f"the reference has no range: all its values are {finite_truth[0]:g}")
    metrics = {"PSNR": compute_psnr(estimate[is_finite], finite_truth, peak)}
    if not is_finite.all():
        return metrics
    shape = truth.shape[:-1]
    if min(shape) >= SSIM_WINDOW_SIZE:
        metrics["SSIM"] = compute_ssim(estimate / peak, truth / peak, 1)
    if len(shape) == 2 and min(shape) >= MIN_MULTISCALE_SIZE:
        for name, metric in (("MS-SSIM", compute_ms_ssim), ("VIF", compute_vif)):
            # These need many times the memory of their input, so channels go one at a time.
            scores = [
                metric(estimate[..., [channel]], truth[..., [channel]], peak)
                for channel in range(truth.shape[-1])
            ]
            # A constant channel has no information, and its VIF is NaN.
            if finite_scores := [score for score in scores if np.isfinite(score)]:
                metrics[name] = float(np.mean(finite_scores))
    return metrics


def _check_shapes(estimate: ndarray, truth: ndarray) -> None:
    if estimate.shape != truth.shape:
        raise InputError(
            f"the reference has shape {truth.shape}, but the estimate has shape {estimate.shape}"
        )


def _convert_to_batch(image: ndarray) -> Any:
    """Convert (height, width, channels) to a float32 tensor of (channels, 1, height, width)."""
    import torch

    return torch.tensor(image).float().movedim(-1, 0)[:, None]
