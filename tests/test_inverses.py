"""Deconvolution under model mismatch: noise, quantization, JPEG artefacts and cropping."""

import imagecodecs
import numpy as np
import pytest
from samples import compute_rmse, make_image, make_series
from scipy import ndimage
from skimage.data import camera

import autoprior
from autoprior import Noise, Problem, degrade, solve
from autoprior.noise.jpeg import estimate_jpeg_std
from autoprior.operators import Blur, Downsample, Mask, Subset
from autoprior.preprocessing.deblurring import preprocess_deblurring_problem
from autoprior.solvers.plug_and_play import run_plug_and_play

PHOTO = 0.1 + 0.8 * make_image(96, 96)
INTERIOR = np.s_[16:-16, 16:-16]
VOLUME = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 5, (24, 24, 24, 1)), 2)


def blur_with_noise(truth, std):
    """Return a deblurring problem with noise of standard deviation `std`, but no noise model."""
    if truth.ndim < 4:
        problem = degrade(truth, "blur:2", noise=std)
        return Problem(problem.operator, problem.y)
    blur = Blur(truth.shape[:-1], 2)
    return Problem(blur, np.random.default_rng(1).normal(blur.forward(truth), std))


def apply_blur(truth, std=2):
    return ndimage.gaussian_filter(truth, (std, std, 0))


@pytest.mark.parametrize("std", [0.001, 0.01, 0.05])
@pytest.mark.parametrize(
    "truth", [PHOTO, make_series(1024, kind="rough"), VOLUME], ids=["image", "series", "volume"]
)
def test_noise_std_is_estimated_from_blur_stopband(truth, std):
    problem = blur_with_noise(truth, std)
    preprocessed = preprocess_deblurring_problem(problem)
    assert 0.8 < preprocessed.noise_std / std < 1.7
    assert np.array_equal(preprocessed.y, problem.y)
    subset = Subset(problem.operator, np.random.default_rng(0).random(truth.shape) > 0.1)
    preprocessed = preprocess_deblurring_problem(Problem(subset, problem.y * subset.measured))
    assert 0.8 < preprocessed.noise_std / std < 1.7


@pytest.mark.parametrize("mismatch", ["none", "8 bits", "cropped", "cropped, 8 bits"])
def test_deblurring_tolerates_quantization_and_cropping(mismatch):
    truth = PHOTO[INTERIOR]
    y = apply_blur(PHOTO)[INTERIOR] if "cropped" in mismatch else apply_blur(truth)
    y = np.rint(255 * y) / 255 if "bits" in mismatch else y
    x = solve(Problem(Blur(truth.shape[:2], 2), y), effort="quick").x
    assert compute_rmse(x, truth) < 0.8 * compute_rmse(y, truth)


@pytest.mark.parametrize(("std", "quality"), [(1, 90), (0.7, 70)])
def test_deblurring_does_not_amplify_jpeg_artefacts(std, quality):
    truth = camera()[70:166, 200:296, None] / 255
    y = np.uint8(np.rint(255 * apply_blur(truth, std)))
    y = imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(y[..., 0], quality)) / 255
    assert compute_rmse(
        solve(Problem(Blur(y.shape, std), y), effort="quick").x, truth
    ) < 0.9 * compute_rmse(y, truth)


@pytest.mark.parametrize(
    ("prior", "truth"), [("patches", PHOTO[INTERIOR]), ("spectra", make_series(1024, kind="rough"))]
)
def test_plug_and_play_does_not_amplify_noise(prior, truth):
    problem = degrade(truth, "blur:2", noise=0.02)
    assert compute_rmse(solve(problem, prior=prior, effort="quick").x, truth) < compute_rmse(
        problem.y, truth
    )


class BoxBlur(autoprior.Operator):
    def forward(self, x):
        assert all(x.strides), "SciPy's filters misread a broadcast array"
        return ndimage.uniform_filter1d(x, 5, 1, mode="wrap")

    adjoint = forward


def test_custom_operator_needs_no_noise_level():
    truth = PHOTO[INTERIOR]
    operator = BoxBlur((64, 64))
    y = operator.forward(truth) + np.random.default_rng(0).normal(0, 0.02, truth.shape)
    informed, blind = (solve(Problem(operator, y, n), effort="quick") for n in (Noise(0.02), None))
    assert (
        compute_rmse(blind.x, truth)
        < 1.25 * compute_rmse(informed.x, truth)
        < compute_rmse(y, truth)
    )
    assert 0.4 < blind.expected_error / compute_rmse(blind.x, truth) < 2.5


@pytest.mark.parametrize("size", [40, 64, 200])
@pytest.mark.parametrize("std", [0.5, 1, 2])
def test_jpeg_std_is_zero_for_uncompressed_edges(size, std):
    assert not estimate_jpeg_std(apply_blur(make_image(size, size, 3), std))


VOLUME_OPERATORS = {
    "Mask": Mask.random(VOLUME.shape[:-1], 0.5),
    "Blur": Blur(VOLUME.shape[:-1], 1.5),
    "Downsample": Downsample(VOLUME.shape[:-1], 2),
}


@pytest.mark.parametrize("name", VOLUME_OPERATORS)
def test_plug_and_play_improves_volume(name):
    def denoise(x, variance):
        return ndimage.gaussian_filter(x, 1, axes=(0, 1, 2))

    operator = VOLUME_OPERATORS[name]
    y = operator.forward(VOLUME)
    initial = operator.compute_initial_estimate(y)
    *_, x = run_plug_and_play(Problem(operator, y), initial, denoise, 8, (0.5, 0.05), 0)
    assert compute_rmse(x, VOLUME) < 0.5 * compute_rmse(initial, VOLUME)


@pytest.mark.parametrize("name", ["Mask", "Blur"])
def test_primal_dual_recovers_piecewise_constant_volume(name):
    truth = np.zeros(VOLUME.shape)
    truth[5:15, 8:20, 4:18] = 1
    operator = VOLUME_OPERATORS[name]
    y = operator.forward(truth)
    x = solve(Problem(operator, y), autoprior.Recipe.single("tv", 150, weight=0.02)).x
    assert compute_rmse(x, truth) < 0.6 * compute_rmse(y, truth)
