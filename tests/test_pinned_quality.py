"""Seeded end-to-end PSNRs of small problems, which guard against an unnoticed loss of quality.

A change that improves a result updates its value in `EXPECTED_PSNR`. Run this file as a script to
print the current values.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from scipy import ndimage

import autoprior

TOLERANCE_DB = 0.05
STORED_FLOW = Path(__file__).with_name("stored") / "flow-1.safetensors"

EXPECTED_PSNR = {
    "fill-series-normal": 33.742,
    "fill-table-quick": 42.828,
    "fill-table-normal": 43.343,
    "denoise-series": 28.584,
    "compress-series": 21.687,
    "decoder-series": 27.558,
    "inpaint-grey-normal": 31.060,
    "inpaint-colour": 34.173,
    "denoise-grey-normal": 28.599,
    "denoise-colour": 31.760,
    "denoise-poisson": 26.923,
    "deblur-grey": 29.713,
    "upscale-grey": 28.451,
    "mri": 44.273,
    "tuned-recipe": 28.909,
    "flow": 27.157,
    "sparse-panom": 24.281,
}


def measure_psnr(estimate, truth):
    error = np.mean((np.reshape(estimate, truth.shape) - truth) ** 2)
    return float(10 * np.log10(np.ptp(truth) ** 2 / error))


def make_series(length=400):
    return autoprior.gaussian_process("rough", length, seed=1)


def make_table(row_count=336):
    phase = 2 * np.pi * np.arange(row_count) / 24
    temperature = make_series(row_count) + 0.3 * np.sin(phase)
    humidity = np.exp(-temperature) + 0.2 * autoprior.gaussian_process("rough", row_count, seed=2)
    power = temperature**2 + 0.3 * (np.cos(phase) > 0)
    return np.stack([temperature, humidity, power], axis=1)


def make_grey_image():
    return skimage.data.camera()[100:164, 200:264] / 255


def make_colour_image():
    return skimage.data.astronaut()[80:128, 180:228] / 255


def make_blob_image():
    rows, columns = np.mgrid[:16, :16]
    return 0.1 + 0.8 * np.exp(-((rows - 7) ** 2 + (columns - 9) ** 2) / 18)


def score_fill(truth, **options):
    block_count = len(truth) // 4
    is_missing = np.random.default_rng(0).random((block_count, *truth.shape[1:])) < 0.15
    damaged = np.where(is_missing.repeat(4, axis=0), np.nan, truth)
    return measure_psnr(autoprior.fill(damaged, **options), truth)


def score_inpaint(truth, **options):
    is_missing = np.random.default_rng(0).random(truth.shape[:2]) < 0.5
    return measure_psnr(autoprior.inpaint(truth, is_missing, **options), truth)


def score_denoise(truth, task, **options):
    noisy = autoprior.degrade(truth, task).y.reshape(truth.shape)
    return measure_psnr(autoprior.denoise(noisy, **options), truth)


def score_solve(truth, task, noise=0.0, **options):
    problem = autoprior.degrade(truth, task, noise=noise)
    return measure_psnr(autoprior.solve(problem, **options).x, truth)


def score_mri(**options):
    phantom = ndimage.gaussian_filter(skimage.data.shepp_logan_phantom(), 4)[::8, ::8]
    rows, columns = np.mgrid[:50, :50] / 50
    corners = [(0, 0), (0, 1), (1, 0), (1, 1)]
    maps = np.array([np.exp(-((rows - a) ** 2) - (columns - b) ** 2 + 1j * a) for a, b in corners])
    images = np.fft.ifftshift(maps * phantom, axes=(1, 2))
    kspace = np.fft.fftshift(np.fft.fft2(images, norm="ortho"), axes=(1, 2))
    kspace += np.random.default_rng(0).normal(0, 0.003, (*kspace.shape, 2)) @ [1, 1j]
    is_sampled = (np.arange(50) % 3 == 0) | (np.abs(np.arange(50) - 25) < 6)
    truth = np.linalg.norm(maps * phantom, axis=0)
    return measure_psnr(autoprior.mri(kspace * is_sampled, **options), truth)


def score_tuned_recipe(**options):
    examples = [autoprior.gaussian_process("rough", 256, seed) for seed in (3, 4)]
    recipe = autoprior.tune(examples, "noise:0.05", prior="tv,wavelet", **options)
    return score_solve(make_series(), "noise:0.05", recipe=recipe)


def score_flow(**options):
    flow = autoprior.Flow.load(STORED_FLOW)
    return score_solve(make_blob_image(), "noise:0.1", flow=flow, **options)


def score_sparse_panom(**options):
    examples = [autoprior.gaussian_process("rough", 128, seed) for seed in range(4, 10)]
    return score_solve(make_series(128), "noise:0.1", prior="tv", examples=examples, **options)


PROBLEMS = {
    "fill-series-normal": partial(score_fill, make_series(), effort="normal"),
    "fill-table-quick": partial(score_fill, make_table()),
    "fill-table-normal": partial(score_fill, make_table(), effort="normal"),
    "denoise-series": partial(score_denoise, make_series(), "noise:0.05"),
    "compress-series": partial(score_solve, make_series(128), "compress:40"),
    "decoder-series": partial(score_solve, make_series(), "random:0.5", prior="deep-decoder"),
    "inpaint-grey-normal": partial(score_inpaint, make_grey_image(), effort="normal"),
    "inpaint-colour": partial(score_inpaint, make_colour_image()),
    "denoise-grey-normal": partial(score_denoise, make_grey_image(), "noise:0.08", effort="normal"),
    "denoise-colour": partial(score_denoise, make_colour_image(), "noise:0.08"),
    "denoise-poisson": partial(score_denoise, make_grey_image(), "poisson:30"),
    "deblur-grey": partial(score_solve, make_grey_image(), "blur:1.2", noise=0.01),
    "upscale-grey": partial(score_solve, make_grey_image(), "downsample:2"),
    "mri": score_mri,
    "tuned-recipe": score_tuned_recipe,
    "flow": score_flow,
    "sparse-panom": score_sparse_panom,
}


def score_problem(name):
    problem = PROBLEMS[name]
    options = {"effort": "quick"} | getattr(problem, "keywords", {})
    return problem(**options)


@pytest.mark.parametrize("name", PROBLEMS)
def test_psnr_matches_pinned_value(name):
    assert score_problem(name) == pytest.approx(EXPECTED_PSNR[name], abs=TOLERANCE_DB)


if __name__ == "__main__":
    for problem_name in PROBLEMS:
        print(f'    "{problem_name}": {score_problem(problem_name):.3f},', flush=True)
