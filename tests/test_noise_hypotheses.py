"""The tested noise model of an image, the checks of the residual, and the work budget."""

import io

import numpy as np
import pytest
import skimage.data
from PIL import Image
from samples import compute_rmse
from scipy import ndimage

import autoprior
from autoprior import Noise, Problem
from autoprior.core.transform import SampleTransform
from autoprior.noise.description import NoiseHypothesis
from autoprior.noise.image_analysis import ImageAnalysis
from autoprior.noise.residual_check import limit_residual
from autoprior.noise.sampling import ImageSample
from autoprior.noise.thinning import draw_thinning_noise
from autoprior.operators import Identity
from autoprior.priors.learned import Learned
from autoprior.priors.patches import Patches
from autoprior.selection import denoising_budget
from autoprior.selection.search_plans import build_search_plans

SIZE = 96
PATCHES = autoprior.Recipe((autoprior.Member(Patches(group=16, rounds=2, radius=7), 2),))


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture(scope="module")
def scene():
    """A slightly blurred photo between 20 and 225, of shape (SIZE, SIZE, 1)."""
    photo = skimage.data.camera()[60:252:2, 160:352:2, None].astype(float)
    return 20 + 0.8 * ndimage.gaussian_filter(photo, (0.7, 0.7, 0))


def draw_correlated_noise(rng, shape):
    noise = ndimage.gaussian_filter(rng.normal(size=shape), (0.8, 0.8, 0))
    return noise / noise.std()


def draw_spots(rng, count, psf_std):
    sources = np.zeros((SIZE, SIZE))
    np.add.at(sources, tuple(rng.integers(0, SIZE, (2, count))), rng.lognormal(7, 1, count))
    return 30 + ndimage.gaussian_filter(sources, psf_std)[..., None]


def analyze_image(image, stated=None):
    return ImageAnalysis.from_image(np.asarray(image, float), stated)


@pytest.mark.parametrize("name", ["WHITE", "POISSON_GAUSSIAN", "SPECKLE", "CORRELATED"])
def test_hypothesis_and_level_match_the_simulated_noise(scene, rng, name):
    noisy = {
        "WHITE": rng.normal(scene, 10),
        "POISSON_GAUSSIAN": rng.normal(2 * rng.poisson(scene / 2), 2),
        "SPECKLE": scene * rng.gamma(16, 1 / 16, scene.shape),
        "CORRELATED": scene + 10 * draw_correlated_noise(rng, scene.shape),
    }[name]
    analysis = analyze_image(noisy)
    (description,) = analysis.descriptions
    assert description.hypothesis is NoiseHypothesis[name]
    assert description.rms_std == pytest.approx(compute_rmse(noisy - scene), rel=0.12)
    assert not description.row_stripe_std and not description.column_stripe_std
    assert description.impulse_fraction < 0.001


def test_channels_get_their_own_models_only_if_they_differ(scene, rng):
    color = scene.repeat(3, -1)
    assert len(analyze_image(rng.normal(color, 10)).descriptions) == 1
    descriptions = analyze_image(rng.normal(color, [5, 10, 20])).descriptions
    assert [each.rms_std for each in descriptions] == pytest.approx([5, 10, 20], rel=0.1)


@pytest.mark.parametrize(("psf_std", "background"), [(0.6, 0), (0.7, 30), (1.2, 0)])
def test_dense_spots_are_neither_noise_nor_impulses(rng, psf_std, background):
    truth = draw_spots(rng, 300, psf_std)
    noisy = rng.poisson(truth)
    (description,) = analyze_image(noisy - background).descriptions
    assert description.rms_std < 1.25 * compute_rmse(noisy - truth)
    assert not description.impulse_fraction


def test_texture_under_white_noise_is_not_correlated_noise(rng):
    noisy = rng.normal(skimage.data.gravel()[:160, :160, None], 15)
    (description,) = analyze_image(noisy).descriptions
    assert description.hypothesis is NoiseHypothesis.WHITE
    assert description.rms_std == pytest.approx(15, rel=0.12)


def test_hot_pixels_are_replaced_and_stars_are_not(rng):
    truth = draw_spots(rng, 20, 0.7)
    noisy = rng.poisson(truth).astype(float)
    hot_indices = rng.choice(np.flatnonzero(ndimage.maximum_filter(truth, 7) < 31), 6, False)
    noisy.flat[hot_indices] = rng.uniform(300, 4000, 6)
    repaired = analyze_image(noisy).image
    assert sorted(np.flatnonzero(repaired != noisy)) == sorted(hot_indices)
    assert repaired.flat[hot_indices] == pytest.approx(30, abs=10)


def test_single_pixel_sources_survive_if_the_noise_is_stated(rng):
    truth = np.full((SIZE, SIZE), 30.0)
    truth[10::20, 10::20] = 500
    estimate = autoprior.denoise(rng.normal(truth, 5), 5, kind="image", effort="quick")
    assert estimate[10::20, 10::20] == pytest.approx(np.full((5, 5), 500), abs=40)


@pytest.mark.parametrize("is_extreme", [True, False])
def test_dense_impulses_are_replaced(scene, rng, is_extreme):
    values = rng.random(scene.shape)
    values = 255 * (values.round() if is_extreme else values)
    noisy = np.where(rng.random(scene.shape) < 0.08, values, rng.normal(scene, 2))
    assert compute_rmse(analyze_image(noisy).image - scene) < 0.35 * compute_rmse(noisy - scene)


def test_single_photons_and_thin_lines_are_not_impulses_or_stripes(rng):
    drawing = np.full((SIZE, SIZE, 1), 230.0)
    drawing[::9] = 0
    drawing[np.arange(SIZE), np.arange(SIZE)] = 0
    for image in (rng.poisson(0.02, drawing.shape), drawing, rng.normal(drawing, 5).clip(0)):
        assert np.array_equal(analyze_image(image).image, image)


def test_column_stripes_are_subtracted(scene, rng):
    white = rng.normal(scene, 4)
    striped = white + rng.normal(0, 5, (1, SIZE, 1))
    analysis = analyze_image(striped)
    assert compute_rmse(analysis.image - white) < 3
    subtracted_std = np.std(striped - analysis.image)
    assert analysis.descriptions[0].column_stripe_std == pytest.approx(subtracted_std)
    assert not analysis.descriptions[0].row_stripe_std


def test_stated_gain_is_kept_and_read_noise_is_estimated(scene, rng):
    noisy = rng.normal(100 + 0.5 * rng.poisson(scene), 6)
    (model,) = analyze_image(noisy, Noise(gain=0.5, dark=100, is_partial=True)).selection.models
    assert model == Noise(model.std, gain=0.5, dark=100)
    assert model.std == pytest.approx(6, rel=0.1)


def test_compressed_camera_noise_is_reduced_without_an_expected_error(scene, rng):
    truth = ndimage.gaussian_filter(scene, (1, 1, 0)) * [1.0, 0.9, 0.7]
    pixels = np.rint(truth + 4 * draw_correlated_noise(rng, scene.shape)).astype(np.uint8)
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG", quality=90)
    noisy = np.asarray(Image.open(stream))
    result = autoprior.denoise(noisy, effort="quick", full_output=True)
    assert result.noise_descriptions[0].hypothesis is NoiseHypothesis.PROCESSED
    assert compute_rmse(result.x - truth) < 0.85 * compute_rmse(noisy - truth)
    assert result.expected_error is None and result.error_map is None and result.error_note


def test_clean_color_texture_is_not_camera_noise():
    photo = skimage.data.immunohistochemistry()[:SIZE, :SIZE]
    assert compute_rmse(autoprior.denoise(photo, recipe=PATCHES) - photo.astype(float)) < 1


def test_erased_point_source_is_put_back(scene, rng):
    noisy = rng.normal(scene, 4)
    noisy[40:42, 40:42] += 200
    estimate = scene.copy()
    limit_residual(estimate, analyze_image(noisy, Noise(4)))
    assert (estimate - scene)[40:42, 40:42].min() > 165
    assert np.mean(np.abs(estimate - scene) > 1e-9) < 0.001


@pytest.mark.parametrize("blur_std", [0, 3])
def test_residual_check_fails_only_if_signal_was_removed(scene, rng, blur_std):
    noisy = rng.normal(scene, 4)
    estimate = ndimage.gaussian_filter(scene, (blur_std, blur_std, 0))
    checks = limit_residual(estimate, analyze_image(noisy))
    assert all(check.passed for check in checks) == (blur_std == 0)
    assert compute_rmse(noisy - estimate) < 4.8


def test_expected_error_and_its_map_match_the_true_error(scene, rng):
    result = autoprior.denoise(rng.normal(scene, 15), effort="quick", full_output=True)
    errors = result.x - scene
    assert result.expected_error == pytest.approx(compute_rmse(errors), rel=0.2)
    error_map = result.error_map.reshape(errors.shape)
    is_uncertain = error_map > np.median(error_map)
    for region in (is_uncertain, ~is_uncertain):
        assert compute_rmse(error_map[region]) == pytest.approx(
            compute_rmse(errors[region]), rel=0.3
        )
    assert compute_rmse(errors[is_uncertain]) > 1.4 * compute_rmse(errors[~is_uncertain])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_denoising_does_not_depend_on_units(scene, rng, scale):
    noisy = rng.poisson(scene[:48, :48]).astype(np.float32)
    expected = autoprior.denoise(noisy, recipe=PATCHES)
    assert compute_rmse(autoprior.denoise(scale * noisy, recipe=PATCHES) / scale - expected) < 0.1


@pytest.mark.parametrize("shape", [(24, 24, 1), (24, 200, 3), (40, 40, 2)])
@pytest.mark.parametrize("content", ["constant", "step", "one pixel"])
def test_degenerate_image_is_unchanged(shape, content):
    image = np.full(shape, 7, np.float32)
    if content == "step":
        image[:, 12:] = 90
    elif content == "one pixel":
        image[5, 5] = 8
    assert compute_rmse(autoprior.denoise(image, kind="image", recipe=PATCHES) - image) < 0.05


def test_thinning_gives_disjoint_photon_counts(rng):
    level = 0.5
    counts = rng.poisson(0.4, (200, 200, 1)).astype(float)
    noise = draw_thinning_noise((Noise(gain=1),), counts, level, rng)
    kept = 0.8 * (counts + level * noise)
    removed = 0.2 * (counts - noise / level)
    np.testing.assert_allclose(kept + removed, counts, atol=1e-9)
    np.testing.assert_allclose(removed, removed.round(), atol=1e-9)
    assert abs(np.corrcoef(kept.ravel(), removed.ravel())[0, 1]) < 0.02


def test_transform_survives_cropping_and_normalization(rng):
    x = rng.normal(size=(6, 8, 2))
    mixing = np.array([[1.0, 0.3], [0.3, 1.0]])
    transform = SampleTransform(rng.normal(size=x.shape), rng.uniform(1, 2, x.shape), mixing)
    window = (slice(1, 4), slice(2, 7))
    mean, scale = np.array([1.0, -2.0]), np.array([3.0, 5.0])
    normalized = (transform.apply(x)[window] - mean) / scale
    restored = transform.crop(window).normalize(mean, scale).invert(normalized)
    np.testing.assert_allclose(restored, x[window])


def test_sample_of_a_large_image_is_bounded_and_spans_its_brightness():
    image = np.broadcast_to(np.linspace(0, 1, 1500)[:, None], (1000, 1500, 1))
    mosaic = ImageSample.from_image(image, 256).extract_mosaic(image)
    assert mosaic.shape == (256, 256, 1)
    assert mosaic.mean() == pytest.approx(0.5, abs=0.02) and np.ptp(mosaic) > 0.9


@pytest.mark.parametrize(
    ("prior", "effort", "expected"),
    [
        (None, "quick", [Patches]),
        (None, "normal", [Learned, Patches]),
        ("learned", "quick", [Learned]),
    ],
)
def test_large_image_gets_one_fit_of_each_allowed_prior(prior, effort, expected):
    problem = Problem(Identity((1100, 1100)), np.zeros((1100, 1100), np.float32))
    plans = denoising_budget.limit_plans(
        build_search_plans(prior, problem, effort), problem, effort
    )
    assert [type(plan.candidates[0]) for plan in plans] == expected
    assert all(plan.finalists == 1 for plan in plans)
