"""Block matching: finds the most similar patches for each reference patch of an image."""

import numpy as np
from numpy import ndarray

from .compiler import compile_kernel, compile_routine
from .simd import (
    REGISTER_LENGTH,
    VECTOR_LENGTH,
    broadcast,
    fma,
    load,
    make_zero_register,
    store,
    subtract,
)

BLOCK_ROWS = 6
"""Rows of candidate patches that are compared at once, so that each pixel row is loaded once."""


def pad_planes(image: ndarray) -> ndarray:
    """Return `image` as float32 (channels, height, width), with margins for `match_patches`."""
    height, width, channels = image.shape
    planes = np.zeros((channels, height + BLOCK_ROWS, width + VECTOR_LENGTH), np.float32)
    planes[:, :height, :width] = np.moveaxis(image, -1, 0)
    return planes


@compile_routine
def _compute_distances(
    out: ndarray, out_offset: int, planes: ndarray, reference: int, first: int, patch_size: int
) -> None:
    """Store the squared distances from one patch to a block of candidate patches.

    `reference` and `first` are the offsets in a plane of that patch and of the first candidate.
    The block is one register wide and `BLOCK_ROWS` high, and is unrolled to stay in registers.
    """
    channels, height, pitch = planes.shape
    zero = make_zero_register()
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = zero
    for plane in range(0, channels * height * pitch, height * pitch):
        for x in range(plane, plane + patch_size):
            top = first + x
            row1 = load(zero, planes, top)
            row2 = load(zero, planes, top + pitch)
            row3 = load(zero, planes, top + 2 * pitch)
            row4 = load(zero, planes, top + 3 * pitch)
            row5 = load(zero, planes, top + 4 * pitch)
            for y in range(patch_size):
                row0, row1, row2, row3, row4 = row1, row2, row3, row4, row5
                row5 = load(zero, planes, top + (y + 5) * pitch)
                pixel = broadcast(zero, planes, reference + x + y * pitch)
                difference = subtract(row0, pixel)
                sum0 = fma(difference, difference, sum0)
                difference = subtract(row1, pixel)
                sum1 = fma(difference, difference, sum1)
                difference = subtract(row2, pixel)
                sum2 = fma(difference, difference, sum2)
                difference = subtract(row3, pixel)
                sum3 = fma(difference, difference, sum3)
                difference = subtract(row4, pixel)
                sum4 = fma(difference, difference, sum4)
                difference = subtract(row5, pixel)
                sum5 = fma(difference, difference, sum5)
    for row, total in enumerate((sum0, sum1, sum2, sum3, sum4, sum5)):
        store(out, out_offset + row * out.shape[1], total)


@compile_routine
def _find_threshold(keys: ndarray, count: int) -> int:
    """Return a value with at most `count` keys below it, and at least `count` keys up to it.

    Counting is vectorized and has no branch to mispredict, so bisection is faster than a heap.
    """
    low = -1
    high = 2**31 - 1
    while high - low > 1:
        middle = (low + high) // 2
        below_count = np.int32(0)
        for i in range(len(keys)):
            below_count = np.int32(below_count + (keys[i] < np.int32(middle)))
        if below_count == count:
            return middle
        if below_count < count:
            low = middle
        else:
            high = middle
    return low


@compile_kernel
def match_patches(
    groups: ndarray, planes: ndarray, references: ndarray, patch_size: int, radius: int
) -> None:
    """Find the nearest patches, by Euclidean distance, for each reference patch.

    A patch is identified by its top left corner, as ``row * width + column``.

    Parameters
    ----------
    groups : ndarray of int64, shape (references, group_size)
        The output. Each row includes its reference, and is not sorted by distance.
    planes : ndarray
        The image, from `pad_planes`.
    references : ndarray of int64
        The reference patches.
    patch_size : int
        The width and height of a patch in pixels.
    radius : int
        The search radius in pixels. At the left and right edges the window shifts inward.
    """
    group_size = groups.shape[1]
    pitch = planes.shape[2]
    height = planes.shape[1] - BLOCK_ROWS
    width = pitch - VECTOR_LENGTH
    window_width = min(2 * radius, width - patch_size) + 1
    window_pitch = -(-window_width // REGISTER_LENGTH) * REGISTER_LENGTH
    distances = np.empty((2 * radius + BLOCK_ROWS, window_pitch), np.float32)
    keys = distances.ravel().view(np.int32)  # Non-negative floats are ordered like their bits.
    matches = np.empty(distances.size + 1, np.int64)
    for index in range(len(references)):
        y, x = divmod(references[index], width)
        top = max(0, y - radius)
        left = max(0, min(x - radius, width - patch_size - 2 * radius))
        window_height = min(y + radius, height - patch_size) + 1 - top
        for row in range(0, window_height, BLOCK_ROWS):
            for column in range(0, window_width, REGISTER_LENGTH):
                first = (top + row) * pitch + left + column
                offset = row * window_pitch + column
                _compute_distances(distances, offset, planes, y * pitch + x, first, patch_size)
        for column in range(window_width, window_pitch):
            distances[:window_height, column] = np.inf
        keys[(y - top) * window_pitch + x - left] = -1  # The reference always ranks first.

        matches[:group_size] = references[index]  # Valid corners, in case distances are NaN.
        threshold = _find_threshold(keys[: window_height * window_pitch], group_size)
        match_count = 0
        for row in range(window_height):
            row_keys = keys[row * window_pitch :]
            row_start = (top + row) * width + left
            for column in range(window_width):
                matches[np.uint64(match_count)] = row_start + column
                match_count += row_keys[column] < threshold

        # Break ties, as in a constant region, in favor of rows near the reference.
        for step in range(2 * radius + 1):
            row = y - top + (step + 1) // 2 * (1 if step % 2 else -1)
            if match_count >= group_size or not 0 <= row < window_height:
                continue
            for column in range(window_width):
                if match_count < group_size and keys[row * window_pitch + column] == threshold:
                    matches[match_count] = (top + row) * width + left + column
                    match_count += 1
        for i in range(group_size):
            groups[index, i] = matches[i]
