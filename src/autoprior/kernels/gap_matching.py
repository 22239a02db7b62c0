"""Hot-deck imputation of pixels: each takes its value from nearby pixels with similar contexts."""

import numpy as np
from numpy import ndarray

from .compiler import compile_kernel, compile_routine

SEARCH_RADIUS = 5
PATCH_RADIUS = 2
MARGIN = SEARCH_RADIUS + PATCH_RADIUS
PATCH_STD = 1.5
"""Of the Gaussian weights within a patch, in pixels."""
_OFFSETS = np.arange(-PATCH_RADIUS, PATCH_RADIUS + 1)
_WEIGHTS = np.exp(-(_OFFSETS[:, None] ** 2 + _OFFSETS**2) / (2 * PATCH_STD**2))


@compile_routine
def _compute_distance(
    image: ndarray, row: int, column: int, donor_row: int, donor_column: int
) -> float:
    """Return the weighted mean squared difference of two patches, where neither is NaN."""
    squared_sum = 0.0
    weight_sum = 0.0
    for row_offset in range(-PATCH_RADIUS, PATCH_RADIUS + 1):
        for column_offset in range(-PATCH_RADIUS, PATCH_RADIUS + 1):
            weight = _WEIGHTS[row_offset + PATCH_RADIUS, column_offset + PATCH_RADIUS]
            for channel in range(image.shape[2]):
                difference = (
                    image[row + row_offset, column + column_offset, channel]
                    - image[donor_row + row_offset, donor_column + column_offset, channel]
                )
                if not np.isnan(difference):
                    squared_sum += weight * difference**2
                    weight_sum += weight
    return squared_sum / weight_sum if weight_sum else np.inf


@compile_kernel
def average_best_matches(
    image: ndarray, rows: ndarray, columns: ndarray, donor_count: int
) -> ndarray:
    """Return the pixels at (`rows`, `columns`), with each NaN replaced by its donors' mean.

    `image` is float64 (height, width, channels), with NaN gaps and a margin of `MARGIN`. The result
    has shape (pixels, channels), and NaN where there are fewer than `donor_count` donors.
    """
    channel_count = image.shape[2]
    pixels = np.empty((len(rows), channel_count))
    distances = np.empty((channel_count, donor_count))
    values = np.empty((channel_count, donor_count))
    for index in range(len(rows)):
        row = rows[index]
        column = columns[index]
        distances.fill(np.inf)
        values.fill(np.nan)
        for donor_row in range(row - SEARCH_RADIUS, row + SEARCH_RADIUS + 1):
            for donor_column in range(column - SEARCH_RADIUS, column + SEARCH_RADIUS + 1):
                distance = _compute_distance(image, row, column, donor_row, donor_column)
                for channel in range(channel_count):
                    value = image[donor_row, donor_column, channel]
                    worst = distances[channel].argmax()
                    if distance < distances[channel, worst] and not np.isnan(value):
                        distances[channel, worst] = distance
                        values[channel, worst] = value
        for channel in range(channel_count):
            value = image[row, column, channel]
            pixels[index, channel] = values[channel].mean() if np.isnan(value) else value
    return pixels
