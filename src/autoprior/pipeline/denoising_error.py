"""The expected error of a denoised image and its map, or the reason why there are none."""

from dataclasses import replace

import numpy as np

from ..noise.error_map import compute_error_map
from ..noise.jpeg import estimate_jpeg_std
from ..selection.selector import Selection
from ..selection.validation.recorruption import Recorruption
from .result import Result

PROCESSED_NOISE_NOTE = "demosaicked or compressed noise cannot be simulated to measure it"
COMPRESSION_NOTE = "the image's JPEG artefacts are stronger than the noise that was measured"
MIN_PHOTON_COUNT = 0.07
"""The mean count per pixel below which the error is overestimated by a factor of 2 or more."""
FEW_PHOTONS_NOTE = f"there are fewer than {MIN_PHOTON_COUNT} photons a pixel to measure it on"
LEVEL_UNCERTAINTY = 0.08
"""The relative error of the estimated noise variance."""
MAX_JPEG_STD_RATIO = 1.5
"""Of the artefacts' std to the noise's, for the expected error to be reported."""


def add_denoising_error(result: Result, scheme: Recorruption, selection: Selection) -> Result:
    """Return `result` with its `expected_error` and `error_map`, or else with an `error_note`.

    `result.expected_error` is the risk estimate, which also sees the bias of a poor denoiser.
    """
    analysis = scheme.prepared.analysis
    if analysis is None or result.expected_error is None:
        return result
    if analysis.selection.is_processed:
        return replace(result, expected_error=None, error_note=PROCESSED_NOISE_NOTE)
    noise_variance = np.mean([each.rms_std**2 for each in analysis.descriptions])
    jpeg_std = estimate_jpeg_std(analysis.sample.extract_mosaic(analysis.image))
    if jpeg_std > MAX_JPEG_STD_RATIO * noise_variance**0.5:
        return replace(result, expected_error=None, error_note=COMPRESSION_NOTE)

    if scheme.uses_thinning and noise_variance < MIN_PHOTON_COUNT * result.noise[0].gain ** 2:
        return replace(result, expected_error=None, error_note=FEW_PHOTONS_NOTE)

    variances = scheme.estimate_posterior_variances(selection)
    if not scheme.uses_thinning:  # Few photons make the risk estimate too noisy.
        # It counts only where it is higher by more than a wrong level could explain.
        lowest_risk = result.expected_error**2 - LEVEL_UNCERTAINTY * noise_variance
        variances += max(lowest_risk - variances.mean(), 0)
    errors = np.sqrt(variances + analysis.repair_variances)
    return replace(
        result,
        expected_error=float(np.sqrt(np.mean(errors**2))),
        error_map=compute_error_map(result.x, result.noise, errors),
    )
