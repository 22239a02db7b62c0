"""Blind noise estimation, variance stabilization and blind denoising."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import compute_rmse, make_image
from scipy import ndimage

import autoprior
from autoprior import Noise, gaussian_process
from autoprior.noise.estimation import estimate_noise
from autoprior.noise.stabilization import StabilizedProblem
from autoprior.operators import Identity


@pytest.fixture(scope="module")
def scene():
    return 0.1 + 0.8 * ndimage.zoom(make_image(64, 64), (3, 3, 1), order=1)


def test_noise_level_signal_dependence_and_correlation_are_estimated(scene):
    rng = np.random.default_rng(0)
    white = estimate_noise(scene + rng.normal(0, 0.05, scene.shape))
    assert white == Noise(white.std)
    assert white.std == pytest.approx(0.05, rel=0.04)
    levels = np.array([0.3, 0.7])
    photons = estimate_noise(rng.poisson(30 * scene) / 30)
    assert photons.compute_variance(levels) == pytest.approx(levels / 30, rel=0.2)
    speckle = estimate_noise(scene * rng.normal(1, 0.2, scene.shape))
    assert speckle.compute_variance(levels) == pytest.approx((0.2 * levels) ** 2, rel=0.2)
    blurred = ndimage.gaussian_filter(rng.normal(size=scene.shape), (0.7, 0.7, 0))
    correlated = estimate_noise(scene + 0.05 * blurred / blurred.std())
    assert correlated.std == pytest.approx(0.05, rel=0.15)
    assert correlated.correlation == pytest.approx((0.58, 0.58), abs=0.08)


@given(st.integers(0, 999), st.sampled_from([60, 200]))
def test_short_random_walk_noise_is_detected(seed, length):
    steps, noise = np.random.default_rng(seed).normal(size=(2, length, 1))
    assert 0.35 < estimate_noise(steps.cumsum(0) + noise).std < 2


@pytest.mark.parametrize(
    "noise_type", ["white", "few photons", "speckle", "correlated", "grey as colour"]
)
def test_denoising_is_unbiased_for_each_noise_type(scene, noise_type):
    truth = scene[::2, ::2]
    rng = np.random.default_rng(0)
    white = rng.normal(size=truth.shape)
    noisy = {
        "white": truth + 0.1 * white,
        "few photons": rng.poisson(2 * truth) / 2,
        "speckle": truth * (1 + 0.25 * white),
        "correlated": truth + 0.2 * ndimage.gaussian_filter(white, (0.7, 0.7, 0)),
        "grey as colour": (truth + 0.1 * white).repeat(3, -1),
    }[noise_type]
    clean = autoprior.denoise(noisy, effort="quick")
    assert compute_rmse(clean - truth) < 0.65 * compute_rmse(noisy - truth)
    assert clean.mean() == pytest.approx(noisy.mean(), rel=0.02)


@pytest.mark.parametrize(
    "clean",
    [
        make_image(96, 96, 3),
        gaussian_process("smooth"),
        gaussian_process("rough"),
        np.full((20, 20), 3.0),
    ],
)
def test_clean_input_is_almost_unchanged(clean):
    assert compute_rmse(autoprior.denoise(clean, effort="quick"), clean) < 0.003


@pytest.fixture(scope="module", params=["smooth", "static"])
def volume(request):
    """A volume that varies smoothly along its first axis, or repeats one frame."""
    if request.param == "static":
        return np.stack([0.1 + 0.8 * make_image(64, 64)] * 12)
    field = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(16, 64, 64, 1)), 4)
    return 0.1 + 0.8 * (field - field.min()) / np.ptp(field)


def test_volume_noise_is_estimated(volume):
    rng = np.random.default_rng(0)
    white = estimate_noise(rng.normal(volume, 0.05))
    assert white == Noise(white.std)
    assert white.std == pytest.approx(0.05, rel=0.05)
    levels = np.array([0.3, 0.7])
    photons = estimate_noise(rng.poisson(30 * volume) / 30)
    assert photons.compute_variance(levels) == pytest.approx(levels / 30, rel=0.2)
    in_plane = ndimage.gaussian_filter(rng.normal(size=volume.shape), (0, 0.7, 0.7, 0))
    correlated = estimate_noise(volume + 0.05 * in_plane / in_plane.std())
    assert correlated.std == pytest.approx(0.05, rel=0.15)
    assert correlated.correlation == pytest.approx((0, 0.58, 0.58), abs=0.08)


def test_volume_stabilization_gives_unit_variance_and_inverts(volume):
    y = np.random.default_rng(0).poisson(100 * volume) / 100
    problem = autoprior.Problem(Identity(volume.shape[:-1]), y)
    stabilized = StabilizedProblem.from_problem(problem)
    assert np.std(stabilized.problem.y - stabilized.forward(volume)) == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(stabilized.restore(stabilized.problem.y), y, atol=1e-9)
