"""The compiled matching and filtering of patches, compared with NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from autoprior.core import Hardware
from autoprior.kernels.filtering import ACROSS_PATCHES, ACROSS_PIXELS, LEAVE_ONE_OUT
from autoprior.kernels.matching import match_patches, pad_planes
from autoprior.priors.patches.groups import PatchGroups


@given(
    shape=st.tuples(st.integers(12, 40), st.integers(12, 40), st.integers(1, 3)),
    size=st.integers(2, 6),
    count=st.integers(2, 16),
    radius=st.integers(3, 25),
    levels=st.sampled_from([1, 2, 256]),  # Few levels give many equal distances.
)
def test_matching_returns_distinct_nearest_patches(shape, size, count, radius, levels):
    image = np.random.default_rng(0).integers(levels, size=shape)
    patches = sliding_window_view(image, (size, size), (0, 1))
    rows, columns = patches.shape[:2]
    width = shape[1]
    corners = [(0, 0), (rows // 2, columns // 2), (rows - 1, columns - 1)]
    references = np.array([y * width + x for y, x in corners])
    groups = np.empty((3, count), np.int64)
    match_patches(groups, pad_planes(image), references, size, radius)
    for (y, x), group in zip(corners, groups, strict=True):
        distances = np.sum((patches - patches[y, x]) ** 2, (2, 3, 4))
        left = max(0, min(x - radius, columns - 1 - 2 * radius))
        window = distances[max(y - radius, 0) : y + radius + 1, left : left + 2 * radius + 1]
        assert sorted(distances[np.divmod(group, width)]) == sorted(window.ravel())[:count]
        assert len({y * width + x, *group.tolist()}) == count


def test_matching_stays_in_bounds_for_non_finite_image():
    groups = np.empty((1, 9), np.int64)
    for value in (np.nan, -np.nan, np.inf):
        match_patches(groups, pad_planes(np.full((20, 20, 1), value)), np.array([105]), 4, 8)
        assert np.max(np.divmod(groups, 20)) <= 16
        assert groups.min() >= 0


@pytest.mark.parametrize("form", [ACROSS_PIXELS, ACROSS_PATCHES, LEAVE_ONE_OUT])
@pytest.mark.parametrize(
    ("size", "count", "channels"), [(5, 5, 1), (4, 16, 1), (4, 37, 3), (8, 48, 2), (7, 20, 3)]
)
def test_group_filter_equals_ridge_regression(form, size, count, channels):
    image = np.random.default_rng(0).random((2 * size, (size + 1) * count, channels))
    corners = (size + 1) * np.arange(count)  # The patches do not overlap.
    groups = PatchGroups([corners[None]], size, Hardware(cores=2))

    def extract_patches(array):
        return np.array([array[:size, x : x + size].ravel() for x in corners])

    rows = extract_patches(image) - extract_patches(image).mean(0)
    ridge = 0.1 * (count if form == ACROSS_PIXELS else rows.shape[1])
    inverse = np.linalg.inv(rows @ rows.T + ridge * np.eye(count))
    expected = inverse @ rows * (1 / np.diag(inverse)[:, None] if form == LEAVE_ONE_OUT else ridge)
    noise = groups.estimate_noise(image, 0.1, form)
    assert np.abs(extract_patches(noise) - expected).max() < 1e-3
    assert not noise[size:].any()
    assert not noise[:, size :: size + 1].any()
