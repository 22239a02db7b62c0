from dataclasses import dataclass, replace

import numpy as np
import pytest
import pywt
from samples import OPERATORS, compute_rmse, make_image, make_series
from scipy import ndimage
from skimage.restoration import denoise_tv_chambolle, inpaint_biharmonic

from autoprior import Member, Noise, Problem, Recipe, degrade, gaussian_process, solve
from autoprior.core import Deadline, DeadlineExceeded, Hardware
from autoprior.numerics.dct import apply_dct_filter, compute_laplacian_spectrum
from autoprior.operators import Downsample, Identity, Mask
from autoprior.preprocessing.scaling import NormalizedProblem
from autoprior.priors import get_prior_classes
from autoprior.priors.denoiser import DenoiserPrior
from autoprior.priors.patches import Patches
from autoprior.priors.series import Components
from autoprior.priors.series.autoregression import Autoregression
from autoprior.priors.series.gaussian_process import GaussianProcess
from autoprior.priors.series.periods import find_periods
from autoprior.priors.series.relations import Relations
from autoprior.priors.series.spectra import Spectra
from autoprior.priors.smoothness import Smoothness
from autoprior.priors.total_variation import TotalVariation
from autoprior.priors.wavelet import WaveletLasso
from autoprior.selection.search_plans import build_search_plans
from autoprior.simulation.signals import compute_covariance, make_sensor_table


def make_volume(shape, channels=1):
    """Return a smooth random volume with std 0.2."""
    white = np.random.default_rng(0).normal(size=(*shape, channels))
    smooth = ndimage.gaussian_filter(white, (3, 3, 3, 0))
    return 0.2 * smooth / smooth.std()


SIGNALS = {
    "series": make_series(101),
    "table": make_series(101, 2),
    "image": make_image(21, 26, 3),
    "volume": make_volume((4, 14, 5), 2),
}
SMALL_NETWORKS = {
    "dip": {"channels": 8, "levels": 2, "step_size": 0.02},
    "deep-decoder": {"channels": 16},
    "conv-decoder": {"channels": 16},
}


def run_fit(prior, problem, steps=1):
    fit = prior.start(problem, 0, Hardware())
    fit.advance(steps)
    return fit.estimate()


def generate_contract_cases():
    for name, prior_class in get_prior_classes().items():
        for signal, truth in SIGNALS.items():
            for kind, build_operator in OPERATORS.items():
                operator = build_operator(truth.shape[:-1], truth.shape[-1])
                noise = np.random.default_rng(0).normal(0, 0.01, operator.output_shape)
                problem = Problem(operator, operator.forward(truth) + noise, Noise(0.01))
                if prior_class.supports(problem) and (
                    name not in ("dip", "conv-decoder") or kind in ("Mask", "Circulant")
                ):
                    yield pytest.param(prior_class, problem, truth, id=f"{name}-{signal}-{kind}")


@pytest.mark.parametrize(("prior_class", "problem", "truth"), list(generate_contract_cases()))
def test_quick_plan_satisfies_prior_contract(prior_class, problem, truth):
    """Some candidate of the quick plan recovers the signal, and a fit in two stages equals one."""
    scaled = NormalizedProblem.from_problem(problem)
    (plan,) = build_search_plans(prior_class.name, problem, "quick")
    original_y = scaled.problem.y.copy()
    errors = {}
    for prior in plan.candidates[-8:]:
        prior = replace(prior, **SMALL_NETWORKS.get(prior_class.name, {}))
        steps = plan.schedule(prior) if plan.schedule else plan.rungs[-1]
        estimate = run_fit(prior, scaled.problem, steps)
        assert estimate.shape == truth.shape
        errors[prior] = compute_rmse(scaled.restore(estimate), truth)
        if errors[prior] < 0.7 * truth.std():
            break
    assert min(errors.values()) < 0.7 * truth.std()
    staged = prior.start(scaled.problem, 0, Hardware())
    for chunk in (1, steps - 1):
        staged.advance(chunk)
    assert np.array_equal(staged.estimate(), estimate)
    assert np.array_equal(scaled.problem.y, original_y)


def test_smoothness_degree_one_equals_linear_interpolation():
    problem = degrade(make_series(300, kind="rough"), "block:0.5")
    known = problem.operator.measured[:, 0]
    times = np.arange(300)
    assert (
        compute_rmse(
            run_fit(Smoothness(), problem), np.interp(times, times[known], problem.y[known, 0])
        )
        < 1e-9
    )


def test_smoothness_degree_two_equals_biharmonic_inpainting():
    image = np.random.default_rng(0).random((30, 25))
    holes = np.zeros((30, 25), bool)
    holes[5:12, 6:9] = holes[20, 15] = True
    actual = run_fit(Smoothness(2), Problem(Mask(~holes), image))[..., 0]
    assert (
        compute_rmse(
            actual.clip(image[~holes].min(), image[~holes].max()), inpaint_biharmonic(image, holes)
        )
        < 1e-6
    )


def test_total_variation_matches_scikit_image():
    noisy = make_image()[..., 0] + np.random.default_rng(0).normal(0, 0.1, (40, 40))
    actual = run_fit(TotalVariation(0.8), Problem(Identity((40, 40)), noisy, Noise(0.1)), 400)
    assert (
        compute_rmse(actual, denoise_tv_chambolle(noisy, 0.08, eps=1e-10, max_num_iter=3000)) < 3e-4
    )


def test_wavelet_denoising_equals_soft_thresholding():
    noisy = make_series(256)[:, 0] + np.random.default_rng(0).normal(0, 0.1, 256)
    coarse, *details = pywt.wavedec(noisy, "sym4", "periodization")
    thresholded = [coarse, *(pywt.threshold(level, 0.15) for level in details)]
    actual = run_fit(WaveletLasso(1.5), Problem(Identity((256,)), noisy, Noise(0.1)), 400)
    assert compute_rmse(actual, pywt.waverec(thresholded, "sym4", "periodization")) < 1e-4


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        ("rough", "block:0.5"),
        ("rough", "compress:150"),
        ("rough", "noise:0.1"),
        ("smooth", "noise:0.1"),
    ],
)
def test_gaussian_process_approaches_exact_posterior_mean(kind, task):
    truth = gaussian_process(kind, 1200, seed=1)
    problem = degrade(truth, task)
    lags = np.subtract.outer(np.arange(1200), np.arange(1200))
    measured = problem.operator.measured
    matrix = np.array([problem.operator.forward(unit[:, None])[measured] for unit in np.eye(1200)])
    cross = truth.var() * compute_covariance(kind, lags) @ matrix
    measurement_covariance = matrix.T @ cross + (problem.noise_std**2 + 1e-12) * np.eye(
        measured.sum()
    )
    exact = truth.mean() + cross @ np.linalg.solve(
        measurement_covariance, problem.y[measured] - truth.mean() * matrix.sum(0)
    )
    actual = solve(problem, Recipe((Member(GaussianProcess()),))).x
    assert compute_rmse(actual, truth) < 1.15 * compute_rmse(exact, truth)


def test_gaussian_process_interpolates_smooth_signal_almost_exactly():
    truth = gaussian_process("smooth", 2000)
    assert (
        compute_rmse(
            solve(degrade(truth, "random:0.75"), Recipe((Member(GaussianProcess()),))).x, truth
        )
        < 1e-5
    )


@pytest.mark.parametrize("period", [7, 24, 52.18, 288])
def test_period_detection_returns_fundamental_and_ignores_random_walks(period):
    rng = np.random.default_rng(0)
    angle = 2 * np.pi * np.arange(3000) / period
    x = (
        np.sin(angle)
        + np.sin(2 * angle)
        + 0.03 * rng.normal(size=3000).cumsum()
        + 0.1 * rng.normal(size=3000)
    )
    assert find_periods(x[:, None])[0] == pytest.approx(period, rel=0.005)
    assert not find_periods(rng.normal(size=(3000, 3)).cumsum(0))


def test_autoregression_approaches_exact_posterior_of_known_process():
    rng = np.random.default_rng(0)
    step = np.array([[0.8, 0.15], [-0.3, 0.9]])
    mixing = np.array([[1, 0], [0.9, 0.3]])
    x = np.zeros((700, 2))
    for time in range(1, 700):
        x[time] = step @ x[time - 1] + mixing @ rng.normal(size=2)
    known = rng.random((140, 2)).repeat(5, 0) > 0.2
    whiten = np.linalg.inv(mixing)
    innovations = np.kron(np.eye(700), whiten) - np.kron(np.eye(700, k=-1), whiten @ step)
    exact = np.linalg.lstsq(innovations[:, ~known.ravel()], -innovations @ (x * known).ravel())[0]
    actual = solve(Problem(Mask(known, 2), x), Recipe((Member(Autoregression(warp=False)),))).x
    assert compute_rmse(actual[~known], x[~known]) < 1.1 * compute_rmse(exact, x[~known])


def test_relations_learns_quadratic_dependence():
    cause = gaussian_process("rough", 1500) - 0.5
    table = np.stack([cause, cause**2], 1)
    known = np.ones((1500, 2), bool)
    known[:, 1] = np.random.default_rng(0).random(75).repeat(20) > 0.25
    errors = [
        compute_rmse(solve(Problem(Mask(known, 2), table), Recipe((Member(prior),))).x, table)
        for prior in (Relations(), Autoregression())
    ]
    assert errors[0] < errors[1] / 4


def test_column_groups_keep_correlated_columns_together():
    originals = np.hstack([make_sensor_table(300, seed) for seed in range(4)])
    table = np.hstack([originals, 2 * originals])
    known = np.ones(table.shape, bool)
    known[100:130, :12:4] = False
    actual = solve(Problem(Mask(known, 24), table), Recipe((Member(Autoregression(warp=False)),))).x
    assert np.all(np.abs(actual - table).max(0) < 0.25 * table.std(0))


def test_regularized_solve_of_subsampled_blur_matches_dense_solution():
    operator, bend = OPERATORS["Subset"]((12, 9), 1), 1e-6 * compute_laplacian_spectrum((12, 9))
    y, units = operator.forward(make_image(12, 9)), np.eye(108).reshape(108, 12, 9, 1)
    system = [operator.adjoint(operator.forward(x)) + apply_dct_filter(x, bend) for x in units]
    exact = np.linalg.solve(np.reshape(system, (108, 108)), operator.adjoint(y).ravel())
    assert (
        compute_rmse(
            operator.solve_regularized(y, bend, operator.estimate_spectral_response(), 4).ravel(),
            exact,
        )
        < 5e-3
    )


@pytest.mark.parametrize("window", [4, 18, 64, 1024])
def test_spectra_is_identity_without_noise(window):
    y = np.random.default_rng(0).normal(size=(301, 2))
    assert (
        compute_rmse(run_fit(Spectra(window), Problem(Identity((301,), 2), y, Noise(1e-6))), y)
        < 1e-7
    )


@pytest.mark.parametrize(("task", "error"), [("noise:0.3", 0.12), ("block:0.2", 0.05)])
def test_default_search_selects_spectra_for_chirp(task, error):
    times = np.arange(4000)
    truth = np.sin(0.9 * times + 5e-5 * times**2)
    result = solve(degrade(truth, task), effort="quick")
    assert compute_rmse(result.x, truth) < error
    assert result.recipe.members[0].prior.name == "spectra"


def test_gaussian_process_removes_known_noise_from_rough_series():
    rng = np.random.default_rng(0)
    truth = np.cumsum(rng.normal(0, 0.02, 600)) + np.sin(np.arange(600) / 2)
    noisy = Problem(Identity((600,)), truth + rng.normal(0, 0.3, 600), Noise(0.3))
    assert compute_rmse(run_fit(GaussianProcess(), noisy), truth) < 0.21


def test_gaussian_process_reproduces_noiseless_block_means():
    means = np.random.default_rng(0).normal(size=200) + np.sin(np.arange(200) / 20)
    problem = Problem(Downsample((800,), 4), means)
    assert compute_rmse(problem.operator.forward(run_fit(GaussianProcess(), problem)), means) < 1e-3


def test_inpainting_of_large_hole_does_not_overshoot():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(72, 72)), 1.5)
    problem = degrade(image, "block:0.7", seed=1)
    gaps = ~problem.operator.measured[..., 0]
    x = solve(problem).x
    assert compute_rmse(x[gaps], image[gaps]) < 1.05 * image.std()


@pytest.mark.parametrize("harmonic", [2, 5, 7])
def test_period_detection_is_independent_of_dominant_harmonic(harmonic):
    rng = np.random.default_rng(0)
    angle = 2 * np.pi * np.arange(1700) / 24
    x = np.sin(angle) + 0.5 * np.sin(harmonic * angle) + 0.5 * rng.normal(size=1700).cumsum()
    assert find_periods(x[:, None]) == [24]


@pytest.mark.parametrize("noise_std", [0.0, 0.05])
def test_smoothness_of_volume_matches_dense_solution(noise_std):
    shape = (5, 6, 7)
    volume = make_volume(shape, 2)
    known = np.random.default_rng(1).random(shape) < 0.4
    problem = Problem(Mask(known[..., None], 2), volume, Noise(noise_std))
    units = np.eye(known.size).reshape(-1, *shape)
    laplacian = np.array([ndimage.laplace(unit, mode="nearest").ravel() for unit in units])
    # Interpolation is the limit of a vanishing weight.
    system = np.diag(known.ravel()) + (10 * noise_std**2 or 1e-9) * laplacian @ laplacian
    expected = np.linalg.solve(system, problem.y.reshape(-1, 2)).reshape(volume.shape)
    assert compute_rmse(run_fit(Smoothness(degree=2, weight=10.0), problem), expected) < 1e-5


def test_total_variation_of_volume_matches_scikit_image():
    noisy = make_volume((8, 9, 10))[..., 0] + np.random.default_rng(1).normal(0, 0.1, (8, 9, 10))
    actual = run_fit(TotalVariation(0.8), Problem(Identity(noisy.shape), noisy, Noise(0.1)), 400)
    assert (
        compute_rmse(actual, denoise_tv_chambolle(noisy, 0.08, eps=1e-10, max_num_iter=3000)) < 3e-4
    )


@pytest.mark.parametrize(("shape", "axes"), [((16, 16, 16), (0, 1, 2)), ((3, 16, 16), (1, 2))])
def test_wavelet_denoising_of_volume_thresholds_along_long_axes(shape, axes):
    noisy = make_volume(shape)[..., 0] + np.random.default_rng(1).normal(0, 0.1, shape)
    coarse, details = pywt.wavedecn(noisy, "sym4", "periodization", level=1, axes=axes)
    thresholded = {key: pywt.threshold(band, 0.15) for key, band in details.items()}
    expected = pywt.waverecn([coarse, thresholded], "sym4", "periodization", axes=axes)
    actual = run_fit(WaveletLasso(1.5), Problem(Identity(shape), noisy, Noise(0.1)), 400)
    assert compute_rmse(actual, expected) < 1e-4


def test_denoiser_prior_needs_only_denoise_method():
    variances = []

    @dataclass(frozen=True)
    class GaussianFilter(DenoiserPrior):
        name = "gaussian-filter"
        enabled_by_default = False
        rounds: int = 7

        def denoise(self, x, variance):
            variances.append(variance)
            return ndimage.gaussian_filter(x, (2, 0))

    truth = np.sin(np.arange(200) / 15)[:, None]
    denoised = run_fit(GaussianFilter(), Problem(Identity((200,)), truth, Noise(0.1)), steps=7)
    assert np.array_equal(denoised, ndimage.gaussian_filter(truth, (2, 0)))
    assert variances == [pytest.approx(0.01)]

    result = solve(degrade(truth, "random:0.5"), prior="gaussian-filter", effort="quick")
    assert result.recipe.members[0].steps == 7
    assert compute_rmse(result.x, truth) < 0.03


def test_patch_denoiser_reduces_white_noise():
    truth = make_image()
    noisy = truth + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    assert compute_rmse(Patches(side=4, group=32).denoise(noisy, 0.03), truth) < 0.07


@pytest.mark.parametrize(
    "prior", [Smoothness(degree=2), GaussianProcess(), Components(), Autoregression(), Relations()]
)
def test_direct_fit_of_table_stops_only_at_expired_deadline(prior):
    problem = degrade(make_series(60, 2, kind="rough"), "random:0.2")
    deadline = Deadline()
    with deadline.enforce():
        assert np.isfinite(run_fit(prior, problem)).all()
        deadline.cancel()
        with pytest.raises(DeadlineExceeded):
            run_fit(prior, problem)
