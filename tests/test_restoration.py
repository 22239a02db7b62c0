"""`denoise` and `inpaint` on arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import SMOOTHNESS_RECIPE, compute_rmse, make_image
from scipy import ndimage

import autoprior
from autoprior import InputError, inpaint
from autoprior.preprocessing.halo import estimate_halo_width
from autoprior.preprocessing.nodata import fill_by_reflection


@pytest.mark.parametrize("shape", [(1, 2), (7, 5), (33, 65, 3), (9, 200), (2, 40, 1)])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_image_keeps_shape_dtype_and_known_pixels(shape, dtype):
    rng = np.random.default_rng(0)
    image = make_ramp(shape).astype(dtype)
    mask = rng.random(shape[:2]) < 0.2
    mask.flat[:2] = True, False
    repaired = inpaint(image, mask, effort="quick")
    assert (repaired.shape, repaired.dtype) == (image.shape, image.dtype)
    assert np.array_equal(repaired[~mask], image[~mask]) and compute_rmse(repaired, image) < 2
    denoised = autoprior.denoise(image, kind="image", effort="quick")
    assert (denoised.shape, denoised.dtype) == (image.shape, image.dtype) and compute_rmse(
        denoised, image
    ) < 1


def make_ramp(shape):
    return 10 + np.indices(shape).sum(0)


def test_masked_values_are_ignored_and_nan_is_repaired():
    image = make_image()[..., 0]
    mask = np.zeros((40, 40))
    mask[10:13] = 1
    expected = inpaint(image, mask, recipe=SMOOTHNESS_RECIPE)
    assert np.array_equal(
        inpaint(np.where(mask, np.inf, image), 255 * mask, recipe=SMOOTHNESS_RECIPE), expected
    )
    assert np.array_equal(
        inpaint(np.where(mask, np.nan, image), recipe=SMOOTHNESS_RECIPE), expected
    )


@pytest.mark.parametrize(
    ("mask", "message"),
    [(np.zeros((4, 4)), "nothing"), (np.ones((4, 4)), "whole"), (np.eye(5), "shape")],
)
def test_invalid_mask_is_refused(mask, message):
    with pytest.raises(InputError, match=message):
        inpaint(np.ones((4, 4)), mask)


def make_scratched_image(softness):
    truth = make_image(120, 120)
    scratches = np.zeros((120, 120, 1))
    scratches[20:100, 30:33] = scratches[20:100, 80:82] = scratches[60:63, 10:110] = 1
    opacity = np.minimum(1.6 * ndimage.gaussian_filter(scratches, (softness, softness, 0)), 1)
    return truth, truth + opacity * (3 - truth), opacity[..., 0] > 0.6


def test_halo_is_kept_but_excluded_from_the_fit():
    truth, damaged, mask = make_scratched_image(0.8)
    result = inpaint(damaged, mask, prior="smoothness", full_output=True)
    assert compute_rmse(result.x[mask], truth[mask]) < 0.3
    assert np.array_equal(result.x[~mask], damaged[~mask]) and not result.error_map[~mask].any()
    assert compute_rmse(inpaint(damaged, mask, grow=2, recipe=SMOOTHNESS_RECIPE), truth) < 0.05


def test_nan_holes_are_equivalent_to_a_mask():
    truth, damaged, mask = make_scratched_image(0.8)
    with_nan = np.where(mask[..., None], np.nan, damaged)
    for grow in (0, 2):
        options = {"grow": grow, "prior": "smoothness", "full_output": True}
        by_nan = inpaint(with_nan, **options)
        by_mask = inpaint(damaged, mask, **options)
        assert np.array_equal(by_nan.x, by_mask.x) and compute_rmse(by_nan.x, truth) < (
            0.05 if grow else 1
        )
        repaired = by_nan.x != with_nan
        assert by_nan.expected_error == pytest.approx(
            compute_rmse(by_nan.error_map[repaired[..., 0]])
        )
        assert np.array_equal(~by_nan.scene.known, repaired)


@given(st.integers(0, 99), st.sampled_from(["random:0.05", "block:0.05", "block:0.3"]))
def test_halo_is_absent_for_a_random_mask(seed, task):
    image = make_image(120, 120, 3)
    assert (
        estimate_halo_width(
            image, ~autoprior.degrade(image, task, seed=seed).operator.measured[..., 0]
        )
        == 0
    )


def test_halo_is_absent_for_a_sharp_scratch_or_smooth_peak():
    assert estimate_halo_width(*make_scratched_image(0)[1:]) == 0
    radius = np.hypot(*np.ogrid[-90:90, -90:90])
    assert estimate_halo_width(np.exp(-(radius[..., None] ** 2) / 4000), radius < 50) == 0


def test_denoising_of_smooth_image_matches_best_gaussian_blur():
    rng = np.random.default_rng(0)
    truth = np.tanh(25 * ndimage.gaussian_filter(rng.normal(size=(96, 96)), 10))
    noisy = truth + rng.normal(0, 0.5, truth.shape)
    blurred = min(
        compute_rmse(ndimage.gaussian_filter(noisy, width), truth) for width in (2, 3, 4, 5)
    )
    assert compute_rmse(autoprior.denoise(noisy), truth) < 1.1 * blurred


def test_reflection_of_a_rectangle_is_symmetric_padding():
    valid = np.random.default_rng(0).random((6, 7, 1))
    padding = ((4, 2), (3, 5), (0, 0))
    image = np.pad(valid, padding, constant_values=np.nan)
    expected = np.pad(valid, padding, "symmetric")
    assert np.array_equal(fill_by_reflection(image, np.isnan(image)), expected)


@given(st.integers(0, 99), st.floats(0, 0.99))
def test_reflection_uses_only_valid_samples(seed, invalid_fraction):
    rng = np.random.default_rng(seed)
    invalid = rng.random((9, 14, 2)) < invalid_fraction
    invalid[4, 3] = False
    image = np.where(invalid, -9999, rng.random(invalid.shape))
    filled = fill_by_reflection(image, invalid)
    assert np.isin(filled, image[~invalid]).all()
    assert np.array_equal(filled[~invalid], image[~invalid])
