"""Analyses the noise of an image: impulses first, then stripes, then what remains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from ..core import Noise
from .description import NoiseDescription
from .hypotheses import NoiseSelection, select_noise_model
from .impulses import find_impulses
from .sampling import ImageSample
from .stripes import estimate_row_offsets

MIN_IMAGE_SIZE = 24
"""An image with a shorter side has too few patches to test hypotheses on."""
REMAINING_STRIPE_FRACTION = 0.15
"""About this fraction of the stripes' variance is too smooth to be told from the scene."""
SAMPLE_SIZE = 320
"""The side of the mosaic, in pixels, on which a larger image's noise is measured."""


@dataclass(frozen=True, eq=False)
class ImageAnalysis:
    """An image without its impulses and stripes, and the model of its remaining noise.

    Attributes
    ----------
    image : ndarray of shape (height, width, channels)
        It is the measured array itself if nothing was removed.
    sample : ImageSample
        The tiles that represent it.
    selection : NoiseSelection
    descriptions : tuple of NoiseDescription
        One for each model of `selection`.
    repair_variances : ndarray of shape (channels,)
        The mean squared error that replaced pixels and remaining stripes add, over all pixels.
    """

    image: ndarray
    sample: ImageSample
    selection: NoiseSelection
    descriptions: tuple[NoiseDescription, ...]
    repair_variances: ndarray

    @classmethod
    def from_image(cls, y: ndarray, stated: Noise | None) -> Self:
        """Analyse `y`, (height, width, channels), given what the user `stated` of its noise.

        A complete stated model excludes impulses and stripes, so none are removed.
        """
        sample = ImageSample.from_image(y, SAMPLE_SIZE)
        mosaic = sample.extract_mosaic(y)
        image = y
        is_fully_stated = stated is not None and not stated.is_partial
        repairs = []
        for channel in range(y.shape[-1]):
            if is_fully_stated:
                repair = _ChannelRepair()
            else:
                repair = _repair_channel(y[..., channel], mosaic[..., channel])
            repairs.append(repair)
            if repair.plane is not None:
                image = y.copy() if image is y else image
                image[..., channel] = repair.plane
                repair.plane = None

        mosaic = sample.extract_mosaic(image)
        selection = select_noise_model(mosaic, stated)
        group_size = y.shape[-1] // len(selection.models)
        descriptions = []
        for index, model in enumerate(selection.models):
            channels = slice(index * group_size, (index + 1) * group_size)
            values = mosaic[..., channels]
            group = repairs[channels]
            description = NoiseDescription(
                hypothesis=selection.classify_model(model, values),
                rms_std=float(np.sqrt(model.compute_variance(values).mean())),
                impulse_fraction=float(np.mean([each.impulse_fraction for each in group])),
                row_stripe_std=float(np.mean([each.stripe_stds[0] for each in group])),
                column_stripe_std=float(np.mean([each.stripe_stds[1] for each in group])),
            )
            descriptions.append(description)
        repair_variances = np.array([repair.variance for repair in repairs])
        return cls(image, sample, selection, tuple(descriptions), repair_variances)


@dataclass
class _ChannelRepair:
    """What was removed from one channel. `plane` is the result, or None if it is unchanged."""

    plane: ndarray | None = None
    impulse_fraction: float = 0.0
    stripe_stds: Sequence[float] = (0.0, 0.0)
    variance: float = 0.0


def _repair_channel(measured: ndarray, sample: ndarray) -> _ChannelRepair:
    plane = measured.copy()
    impulses = find_impulses(plane, sample)
    plane.flat[impulses.indices] = impulses.values
    impulse_fraction = len(impulses.indices) / plane.size
    variance = impulse_fraction * impulses.variance
    stripe_stds = []
    for lines in (plane, plane.T):
        offsets = estimate_row_offsets(lines)
        if offsets.any():
            lines -= offsets[:, None]
        stripe_stds.append(float(offsets.std()))
        variance += REMAINING_STRIPE_FRACTION * float(offsets.var())
    is_changed = impulse_fraction or any(stripe_stds)
    return _ChannelRepair(plane if is_changed else None, impulse_fraction, stripe_stds, variance)
