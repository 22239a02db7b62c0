"""MRI reconstruction of arrays: coil maps, sampling masks, priors and metrics."""

import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import (
    apply_centered_fft,
    compute_magnitude,
    compute_rmse,
    make_kspace,
    make_line_mask,
    make_sensitivities,
)
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from autoprior import InputError, Member, Noise, Recipe, compare, degrade, mri, solve, tune
from autoprior.core import Hardware
from autoprior.io.mri.reading import read_scan
from autoprior.kspace import coil_model
from autoprior.kspace.calibration import extract_calibration_data
from autoprior.kspace.espirit import estimate_coil_maps
from autoprior.kspace.sampling import (
    build_line_mask,
    compute_radii,
    find_calibration_region,
    find_unpadded_region,
)
from autoprior.kspace.scan import Scan
from autoprior.operators.fourier import as_complex
from autoprior.preprocessing.preparation import PreparedProblem
from autoprior.preprocessing.scaling import NormalizedProblem
from autoprior.priors.networks.conv_decoder import ConvDecoder
from autoprior.priors.networks.deep_decoder import DeepDecoder
from autoprior.priors.networks.deep_image_prior import DeepImagePrior
from autoprior.priors.patches.prior import Patches
from autoprior.priors.smoothness import Smoothness
from autoprior.priors.total_variation import TotalVariation
from autoprior.priors.wavelet import WaveletLasso
from autoprior.selection.search_plans import build_search_plans
from autoprior.selection.validation.kspace_holdout import KspaceHoldout, draw_holdout_lines

FULL_KSPACE = make_kspace()
LINE_MASK = make_line_mask()
UNDERSAMPLED = FULL_KSPACE * LINE_MASK
TRUTH = compute_magnitude(FULL_KSPACE)
ZERO_FILLED_ERROR = compute_rmse(compute_magnitude(UNDERSAMPLED), TRUTH)
PATCH_RECIPE = Recipe((Member(Patches(5, 24, 5, 16, 0.7, 11), 16),))


def build_problem(data=UNDERSAMPLED, maps=None):
    return Scan.from_data(data).build_problem(0, maps)


@pytest.fixture
def map_estimator(monkeypatch):
    """A spy on the coil map estimation of fits."""
    spy = Mock(wraps=estimate_coil_maps)
    monkeypatch.setattr(coil_model, "estimate_coil_maps", spy)
    return spy


def test_espirit_maps_match_true_sensitivities_inside_the_object():
    calibration_data = extract_calibration_data(FULL_KSPACE, np.tile(LINE_MASK, (48, 1)))
    maps = estimate_coil_maps(calibration_data, (48, 44))[0]
    inner_products = np.abs(np.sum(maps.conj() * make_sensitivities(4, (48, 44)), 0))
    is_inside = TRUTH > 0.2
    assert np.min(inner_products[is_inside] / np.linalg.norm(maps, axis=0)[is_inside]) > 0.995


def test_narrow_calibration_region_is_extended_by_completion():
    full = make_kspace(8)
    sampled = np.tile(make_line_mask(step=3, central=3), (48, 1))
    assert np.ptp(np.r_[find_calibration_region(sampled)[1]]) == 3
    actual = extract_calibration_data(full * sampled, sampled)
    expected = full[:, 5:43, 16:28]
    missing_norm = np.linalg.norm(expected * ~sampled[5:43, 16:28])
    assert np.linalg.norm(actual - expected) < 0.4 * missing_norm


def test_espirit_gives_two_sets_only_for_a_real_scan_with_fold_over(shared):
    for name, set_count in [("brain_8ch_bart.cfl", 1), ("brain_alias_8ch.mat", 2)]:
        problem = degrade(read_scan(shared / "data" / "mri" / name), "mri:4")
        calibration_data = extract_calibration_data(as_complex(problem.y), problem.operator.sampled)
        assert len(estimate_coil_maps(calibration_data, problem.shape)) == set_count


def test_coil_maps_are_computed_once_for_concurrent_candidates(map_estimator):
    problem = build_problem()
    priors = [TotalVariation(0.1), TotalVariation(0.2), WaveletLasso(0.1), WaveletLasso(0.2)]
    barrier = threading.Barrier(len(priors))

    def start_fit(prior):
        barrier.wait()
        return prior.start(problem, 0, Hardware())

    with ThreadPoolExecutor(len(priors)) as pool:
        list(pool.map(start_fit, priors))
    assert map_estimator.call_count == 1
    priors[0].start(replace(problem, y=2 * problem.y), 0, Hardware())
    assert map_estimator.call_count == 2


def test_search_computes_coil_maps_once_for_each_validation_case(map_estimator):
    result = mri(UNDERSAMPLED, prior="tv", effort="quick", jobs=1, full_output=True)
    assert len({trial.prior for trial in result.trials}) > 2
    assert map_estimator.call_count <= 1 + len(result.recipe.members)


def test_coil_model_is_freed_with_its_problem_and_is_not_pickled():
    problem = build_problem()
    expected_pickle = pickle.dumps(problem)
    references = [weakref.ref(problem), weakref.ref(coil_model.get_coil_model(problem))]
    assert pickle.dumps(problem) == expected_pickle
    del problem
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize(
    "maps", [None, make_sensitivities(4, (48, 44))], ids=["estimated", "given"]
)
def test_stated_noise_reaches_the_prior_in_the_units_of_its_measurements(maps):
    problem = replace(build_problem(1e3 * UNDERSAMPLED, maps), noise=Noise(4.0))
    start = Mock(return_value=Mock(nbytes=0))
    normalized = NormalizedProblem.from_problem(problem).problem
    coil_model.with_coil_maps(start)(None, normalized, 0, Hardware())
    received = start.call_args.args[1]
    expected_ratio = 4.0 / np.linalg.norm(problem.y)
    assert received.noise.std / np.linalg.norm(received.y) == pytest.approx(expected_ratio, 1e-4)


@pytest.mark.parametrize("corner_scale", [1, 1e-5])
def test_noise_estimate_excludes_corners_of_rounding_residue(corner_scale):
    is_corner = compute_radii((48, 44)) > 0.5
    data = make_kspace(noise=0.2) * np.where(is_corner, corner_scale, 1) * LINE_MASK
    model = coil_model.get_coil_model(build_problem(data))
    assert model.problem.noise_std * 4**0.5 == pytest.approx(0.2, rel=0.1)


def test_stated_noise_sets_the_regularization_weight():
    recipe = Recipe((Member(TotalVariation(0.12), 50),))
    truth = solve(build_problem(FULL_KSPACE), Recipe((Member(Smoothness()),))).x
    errors = [
        compute_rmse(solve(replace(build_problem(), noise=Noise(std)), recipe).x, truth)
        for std in (0.004, 4.0)
    ]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize(
    "noise", [Noise(gain=0.1), Noise(speckle=0.1), Noise(0.1, correlation=(0.5, 0.5))]
)
def test_kspace_noise_must_be_white_and_gaussian(noise):
    with pytest.raises(InputError, match="must be white and Gaussian"):
        solve(replace(build_problem(), noise=noise), PATCH_RECIPE)


def test_fold_over_is_reconstructed():
    folded = make_kspace(8, (48, 88), 0.001)[..., ::2]
    truth = compute_magnitude(folded)
    sampled = make_line_mask(step=2, central=14)
    error = compute_rmse(mri(folded, sampled, recipe=PATCH_RECIPE), truth)
    assert error < 0.3 * compute_rmse(compute_magnitude(folded * sampled), truth)


def test_default_search_beats_zero_filling_and_estimates_its_error():
    result = mri(UNDERSAMPLED, full_output=True)
    error = compute_rmse(result.x, TRUTH)
    assert result.x.shape == TRUTH.shape
    assert error < 0.25 * ZERO_FILLED_ERROR
    assert error / 2 < result.expected_error < result.baseline_error / 2
    assert len({trial.prior.name for trial in result.trials}) > 2


@pytest.mark.parametrize(
    ("prior", "steps"),
    [
        (TotalVariation(0.12), 100),
        (WaveletLasso(0.12), 100),
        *(
            (family(**sizes, optimizer="soap", keep="average", maps=maps), 250)
            for family, sizes in [
                (ConvDecoder, {"channels": 16, "layers": 3, "input_size": 12}),
                (DeepDecoder, {"channels": 32, "layers": 5, "input_size": 12, "filter_size": 1}),
            ]
            for maps in (False, True)
        ),
        (DeepImagePrior(channels=16, levels=2, maps=True, step_size=0.02), 120),
    ],
)
def test_each_prior_beats_zero_filling(prior, steps):
    sampled = make_line_mask(step=2)
    error = compute_rmse(mri(FULL_KSPACE, sampled, recipe=Recipe((Member(prior, steps),))), TRUTH)
    assert error < 0.9 * compute_rmse(compute_magnitude(FULL_KSPACE * sampled), TRUTH)


@pytest.mark.parametrize("scale", [1e-25, 1e-7, 1e12j])
def test_image_has_the_units_of_the_input(scale):
    expected = mri(UNDERSAMPLED, recipe=PATCH_RECIPE)
    assert (
        compute_rmse(mri(UNDERSAMPLED * scale, recipe=PATCH_RECIPE) / abs(scale), expected) < 2e-3
    )


def test_two_dimensional_mask_is_reconstructed():
    sampled = np.random.default_rng(0).random((48, 44)) < 0.3
    sampled[18:30, 16:28] = True
    error = compute_rmse(mri(FULL_KSPACE, sampled, effort="quick"), TRUTH)
    assert error < 0.3 * compute_rmse(compute_magnitude(FULL_KSPACE * sampled), TRUTH)


def test_transposed_lines_are_reconstructed():
    transposed = mri(UNDERSAMPLED.swapaxes(1, 2), effort="quick")
    assert compute_rmse(transposed.T, TRUTH) < 0.3 * ZERO_FILLED_ERROR


def test_given_maps_need_no_calibration_region():
    even_lines = FULL_KSPACE * (np.arange(44) % 2 == 0)
    assert (
        compute_rmse(
            mri(even_lines, maps=7j * make_sensitivities(4, (48, 44)), effort="quick"), TRUTH
        )
        < 0.02
    )


def test_tensor_input_gives_a_tensor():
    assert isinstance(mri(torch.tensor(UNDERSAMPLED), recipe=PATCH_RECIPE), torch.Tensor)


@pytest.mark.parametrize("coil_count", [1, 2, 20])
def test_any_coil_count_beats_zero_filling(coil_count):
    sampled = make_line_mask(step=44) | (np.random.default_rng(0).random((49, 44))[-1] < 0.4)
    full = make_kspace(coil_count)
    error = compute_rmse(mri(full.squeeze(), sampled, effort="quick"), compute_magnitude(full))
    assert error < 0.7 * compute_rmse(compute_magnitude(full * sampled), compute_magnitude(full))


def test_measured_samples_are_preserved():
    assert compute_rmse(mri(FULL_KSPACE), TRUTH) < 1e-6
    zero_filled = mri(UNDERSAMPLED, recipe=Recipe((Member(Smoothness()),)))
    assert compute_rmse(zero_filled, compute_magnitude(UNDERSAMPLED)) < 1e-6


def test_zero_padding_stays_zero():
    clean = np.pad(make_kspace(1, noise=0), [(0, 0), (0, 0), (22, 22)])
    assert compute_rmse(mri(clean), compute_magnitude(clean)) < 1e-6
    # A squared magnitude has twice the bandwidth of its k-space, so four times the width shows it.
    padded = np.pad(UNDERSAMPLED, [(0, 0), (0, 0), (66, 66)])
    spectrum = np.abs(
        apply_centered_fft(np.fft.fftn, mri(padded, recipe=PATCH_RECIPE).astype(float) ** 2)
    )
    assert spectrum[:, :43].max() < 1e-6 * spectrum.max()


def test_background_has_the_noise_floor_of_full_sampling():
    noisy = make_kspace(8, (64, 64), noise=0.02)
    image = mri(noisy, make_line_mask(64, 4, 12), recipe=PATCH_RECIPE)
    assert image[:, :6].mean() == pytest.approx(compute_magnitude(noisy)[:, :6].mean(), rel=0.15)


def test_slices_use_one_search_and_are_independent_of_job_count():
    half_sampled = FULL_KSPACE * make_line_mask(step=2)
    stack = np.stack([UNDERSAMPLED, 0 * FULL_KSPACE, 3 * half_sampled, FULL_KSPACE, UNDERSAMPLED])
    result = mri(stack, effort="quick", jobs=2, full_output=True)
    assert len({trial.prior for trial in result.trials}) == 2
    assert np.array_equal(result.x, mri(stack, effort="quick", jobs=1))
    for image, scale in zip(result.x, (1, 0, 3, 1, 1), strict=True):
        assert compute_rmse(image, scale * TRUTH) <= 0.3 * scale * ZERO_FILLED_ERROR
    timed_out = mri(stack, time_limit=1e-9, full_output=True)
    assert timed_out.stopped
    assert compute_rmse(timed_out.x, compute_magnitude(stack)) < 1e-5


def test_holdout_lines_do_not_reach_the_fit_that_they_score():
    def build_first_case(data):
        prepared = PreparedProblem.from_problem(build_problem(data))
        return KspaceHoldout(prepared, "normal", 0).build_criterion().cases[0]

    case = build_first_case(UNDERSAMPLED)
    is_held_out = case.target_mask[0, :, 0]
    changed = build_first_case(UNDERSAMPLED * np.where(is_held_out, np.float32(1000), 1))
    assert not np.array_equal(case.target, changed.target)
    # The maps, coil compression, scale and noise level all come from this problem alone.
    assert np.array_equal(case.normalized.problem.y, changed.normalized.problem.y)
    assert np.array_equal(case.normalized.scale, changed.normalized.scale)
    assert case.normalized.problem.noise is None


@given(
    width=st.integers(24, 200),
    acceleration=st.floats(1.5, 8),
    equispaced=st.booleans(),
    seed=st.integers(0),
)
def test_holdout_folds_partition_the_lines_outside_the_center(
    width, acceleration, equispaced, seed
):
    sampled = build_line_mask((5, width), acceleration, 0.08, equispaced, seed)
    assert sampled[0].sum() == round(width / acceleration)
    center = find_calibration_region(sampled)[1]
    assert center.stop - center.start >= round(0.08 * width)
    folds = np.reshape(draw_holdout_lines(sampled, 6, seed), (-1, 5, width))
    assert np.array_equal(folds.any(1), folds.all(1))
    assert not folds[..., center].any()
    assert folds.sum() == sampled.sum() - sampled[:, center].sum()
    assert (folds <= sampled).all()


def test_padding_is_distinguished_from_gaps():
    masks = [build_line_mask((8, 168), 4, 0.08, False, seed) for seed in range(100)]
    assert np.mean([find_unpadded_region(mask).all() for mask in masks]) >= 0.95
    for mask in masks:
        is_unpadded = find_unpadded_region(np.pad(mask, [(0, 0), (44, 44)]))[0]
        assert not is_unpadded[:44].any()
        assert not is_unpadded[-44:].any()
        assert is_unpadded.sum() > 130


def test_scattered_zeros_are_measurements():
    quantized = np.round(100 * make_kspace(1, noise=0.02)) * LINE_MASK * 0.37
    assert (quantized[0][:, LINE_MASK] == 0).any()
    assert (Scan.from_data(quantized).find_sampling_mask(0) == LINE_MASK).all()
    few_zeros = FULL_KSPACE[0] * (np.arange(48 * 44).reshape(48, 44) % 500 > 0)
    assert Scan.from_data(few_zeros).find_sampling_mask(0).all()


def test_nan_marks_unmeasured_samples():
    actual = mri(np.where(LINE_MASK, FULL_KSPACE, np.nan), recipe=PATCH_RECIPE)
    assert np.array_equal(actual, mri(UNDERSAMPLED, recipe=PATCH_RECIPE))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mri(np.abs(FULL_KSPACE)), "complex"),
        (lambda: mri(0 * FULL_KSPACE), "nothing was measured"),
        (lambda: mri(FULL_KSPACE, np.ones(48)), "mask must have shape"),
        (lambda: mri(UNDERSAMPLED, maps=FULL_KSPACE[:2]), "maps have shape"),
        (lambda: mri(UNDERSAMPLED, prior="gaussian-process"), "cannot recover"),
        (lambda: degrade(FULL_KSPACE, "mri:8:0.2"), "acceleration 8 and center fraction 0.2"),
        (lambda: tune([UNDERSAMPLED], "mri:2"), "fully sampled"),
    ],
)
def test_invalid_input_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_tuned_recipe_transfers_to_another_scan():
    recipe = tune([make_kspace(3, (40, 40)), FULL_KSPACE], "mri-equispaced:2:0.2", effort="quick")
    assert (
        compute_rmse(mri(make_kspace(seed=3) * LINE_MASK, recipe=recipe), TRUTH)
        < 0.3 * ZERO_FILLED_ERROR
    )
    baseline = tune([FULL_KSPACE], "mri-equispaced:2:0.2", prior="smoothness")
    assert 15 < baseline.score < recipe.score - 10


@pytest.mark.parametrize("family", [ConvDecoder, DeepDecoder, DeepImagePrior])
def test_each_network_is_searched_by_halving_and_fine_tuning(family, monkeypatch):
    problem = degrade(FULL_KSPACE, "mri:2")
    (default_plan,) = build_search_plans(family.name, problem, "normal", on_examples=True)
    for plan in family.build_paper_plan(problem, 0), default_plan:
        assert len(plan.candidates) > 3
        assert len(plan.rungs) > 1
        assert plan.space
    candidates = [replace(default_plan.candidates[0], channels=channels) for channels in (4, 8)]
    short_plan = replace(default_plan, candidates=candidates, rungs=(1, 2), max_steps=0)
    monkeypatch.setattr(family, "build_paper_plan", lambda *_: short_plan)
    recipe = tune([make_kspace(2, (16, 16))], "mri:2", prior=family.name, schedule="paper")
    assert type(recipe.members[0].prior) is family


def test_metrics_match_scikit_image_and_are_scale_invariant():
    truth = compute_magnitude(make_kspace(shape=(210, 200)))
    noise = np.random.default_rng(0).standard_normal(truth.shape)
    noisy = truth + 0.01 * noise
    metrics = compare(noisy, truth)
    peak = truth.max()
    assert list(metrics) == ["PSNR", "SSIM", "MS-SSIM", "VIF"]
    assert metrics["PSNR"] == pytest.approx(peak_signal_noise_ratio(truth, noisy, data_range=peak))
    assert metrics["SSIM"] == pytest.approx(structural_similarity(truth, noisy, data_range=peak))
    assert compare(1e-9 * noisy, 1e-9 * truth) == pytest.approx(metrics, rel=1e-3)
    noisier_metrics = compare(truth + 0.1 * noise, truth)
    assert all(noisier_metrics[name] < metrics[name] for name in metrics)
    for height in (41, 50, 99, 100, 199):
        exact = compare(truth[:height], truth[:height])
        assert exact["MS-SSIM"] == pytest.approx(1, abs=1e-3) == exact["VIF"]
