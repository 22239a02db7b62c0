import math
import signal
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import compute_rmse, make_image, make_series
from scipy import ndimage, optimize

import autoprior
from autoprior import Direct, Fit, FitError, Noise, Prior, Problem, degrade, gaussian_process, solve
from autoprior.operators import Identity, Mask
from autoprior.preprocessing.preparation import PreparedProblem
from autoprior.priors.networks import deep_decoder
from autoprior.priors.networks.deep_decoder import DeepDecoder
from autoprior.priors.smoothness import Smoothness
from autoprior.runtime.context import Runtime
from autoprior.runtime.settings import Settings
from autoprior.search import Plan
from autoprior.selection import evaluator as evaluator_module
from autoprior.selection.ensemble import solve_simplex_weights
from autoprior.selection.evaluator import Evaluator
from autoprior.selection.selector import select_recipe
from autoprior.selection.validation import get_scheme_class
from autoprior.selection.validation.periodic_gaps import PeriodicGaps
from autoprior.selection.validation.recorruption import Recorruption
from autoprior.simulation.signals import make_sensor_table


def build_criterion(problem):
    return get_scheme_class(problem)(
        PreparedProblem(problem, problem), "quick", 0
    ).build_criterion()


def build_evaluator():
    criterion = build_criterion(degrade(make_series(), "random:0.3"))
    return Evaluator(Plan([], [1]), criterion, Runtime(Settings(jobs=2)))


@dataclass(frozen=True)
class Ramp(Prior):
    """Passes through the linear interpolation at step 20, and logs its calls."""

    offset: float = 0.0
    name = "ramp"
    enabled_by_default = False
    log = []  # noqa: RUF012

    def start(self, problem, seed, hardware):
        self.log.append("start")
        return _Ramp(self, Smoothness().solve(problem))


class _Ramp(Fit):
    def __init__(self, prior, x):
        self.prior, self.x, self.steps = prior, x, 0

    def advance(self, steps):
        self.steps += steps
        self.prior.log.extend(["step"] * steps)

    def estimate(self):
        return self.x * self.steps / 20 + self.prior.offset


def test_surviving_fits_continue_and_step_count_is_selected():
    Ramp.log.clear()
    evaluator = build_evaluator()
    Plan([Ramp(offset) for offset in (0.0, 1.0, 2.0)], (10, 40)).run(evaluator.evaluate_candidates)
    case_count = len(evaluator.trials[0].measures)
    assert Ramp.log.count("start") == 3 * case_count
    assert Ramp.log.count("step") == (10 + 10 + 40) * case_count
    (finalist,) = evaluator.collect_finalists()
    assert (finalist.trial.prior, finalist.trial.steps) == (Ramp(), 20)


def test_cache_eviction_changes_no_score(monkeypatch):
    prior = DeepDecoder(channels=8, layers=3, input_size=8, optimizer="soap")
    cached, uncached = build_evaluator(), build_evaluator()
    expected = [cached.evaluate_candidates([prior], steps) for steps in (7, 30)]
    monkeypatch.setattr(evaluator_module, "MAX_CACHE_BYTES", 0)
    assert [uncached.evaluate_candidates([prior], steps) for steps in (7, 30)] == expected


def test_divergent_or_oversized_candidate_ranks_last():
    oversized = DeepDecoder(channels=100_000)
    scores = build_evaluator().evaluate_candidates([Ramp(math.nan), oversized, Ramp()], 5)
    assert scores[:2] == [-math.inf] * 2 and math.isfinite(scores[2])
    criterion = build_criterion(degrade(make_series(), "random:0.3"))
    with pytest.raises(FitError, match="every candidate"):
        select_recipe([Plan([Ramp(math.nan), oversized], [3])], criterion, Runtime(Settings()))


@pytest.mark.parametrize("task", ["random:0.3", "block:0.3", "compress:80", "blur:2"])
def test_training_problem_is_independent_of_holdout_values(task):
    problem = degrade(make_series(400), task)
    for index, case in enumerate(build_criterion(problem).cases):
        other = build_criterion(replace(problem, y=problem.y + 1000 * case.target_mask)).cases[
            index
        ]
        assert np.array_equal(other.normalized.problem.y, case.normalized.problem.y)
        assert np.array_equal(other.normalized.offset, case.normalized.offset)
        assert np.allclose(other.target, case.target + 1000)


def test_holdout_has_the_shape_of_real_gaps():
    def measure_gaps(task, signal):
        holdout = build_criterion(degrade(signal, task)).cases[0].target_mask[..., 0]
        labels, count = ndimage.label(holdout)
        return holdout.sum() / count, labels

    assert measure_gaps("random:0.5", np.ones((96, 96)))[0] < 1.5
    assert measure_gaps("block:0.2", np.ones((96, 96)))[0] >= 32
    assert measure_gaps("block:0.2", np.ones(4000))[0] >= 12


def test_whole_rows_are_held_out_only_if_whole_rows_are_missing():
    lost = np.random.default_rng(0).random((200, 4)).repeat(10, 0) < 0.15
    for mask, expected in ((lost[:, :1], True), (lost, False)):
        holdout = build_criterion(Problem(Mask(~mask, 4), np.ones(lost.shape))).cases[0].target_mask
        assert (holdout.all(1).sum() > 0.9 * holdout.any(1).sum()) == expected


def test_periodic_gaps_hold_out_other_phases_in_every_cycle():
    hours = np.arange(24 * 40) % 24
    phases = PeriodicGaps.from_mask(hours >= 5)
    assert (phases.period, phases.unobserved_count) == (24, 5)
    draws = [phases.draw_mask(hours >= 5, fold).reshape(40, 24) for fold in range(3)]
    assert all(
        (holdout == holdout[0]).all() and holdout[0, 5:].sum() == holdout[0].sum() == 5
        for holdout in draws
    )
    assert len({tuple(holdout[0]) for holdout in draws}) == 3
    for seed in range(10):
        assert not PeriodicGaps.from_mask(
            Mask.random((960,), 0.2, block=5, seed=seed).measured[:, 0]
        )


@pytest.mark.parametrize("blur", [0, 0.8])
def test_recorruption_estimates_true_error(blur):
    truth, rng = make_image(128, 128), np.random.default_rng(0)
    noise = ndimage.gaussian_filter(rng.normal(size=truth.shape), (blur, blur, 0))
    model = Noise(0.1, correlation=(math.exp(-1 / (4 * blur**2)),) * 2 if blur else ())
    problem = Problem(Identity((128, 128)), truth + 0.1 * noise / noise.std(), model)
    scheme = Recorruption(PreparedProblem.from_problem(problem), "thorough", 0)
    scheme.scale = np.full(1, 10)  # The noise's std is 1 after stabilization, and 0.1 before.
    criterion = scheme.build_criterion()
    for width in (0.4, 1, 3):
        smooth = lambda y: ndimage.gaussian_filter(y, (width, width, 0))  # noqa: B023, E731
        measures = [
            criterion.evaluate_case(case, smooth(case.problem.y)) for case in criterion.cases
        ]
        assert criterion.compute_mse(measures) ** 0.5 == pytest.approx(
            compute_rmse(smooth(problem.y), truth), rel=0.12
        )


@given(st.integers(1, 6), st.integers(0, 1000))
def test_stacking_weights_are_the_constrained_optimum(count, seed):
    residuals = np.random.default_rng(seed).normal(size=(30, count)) * np.arange(1, count + 1)
    gram = residuals.T @ residuals / 30
    best = optimize.minimize(
        lambda w: w @ gram @ w,
        np.full(count, 1 / count),
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    assert np.allclose(solve_simplex_weights(gram), best.x, atol=1e-4)


def test_stacking_weights_differ_by_column():
    table = np.stack([gaussian_process("smooth", 1500), gaussian_process("rough", 1500)], 1)
    members = solve(degrade(table, "random:0.5"), prior="smoothness").recipe.members
    straight = sum(np.array(member.weight) for member in members if member.prior.degree == 1)
    assert straight[0] < 0.01 and straight[1] > 0.1


def test_expected_error_and_intervals_are_calibrated():
    ratios, covered = [], []
    for seed in range(3):
        truth = make_sensor_table(seed=seed)
        lost = np.random.default_rng(seed).random((224, 3)).repeat(6, 0) < 0.2
        result = autoprior.fill(np.where(lost, np.nan, truth), effort="quick", full_output=True)
        ratios.append(result.expected_error / compute_rmse(result.x[lost], truth[lost]))
        covered.append(np.mean(np.abs(result.x - truth)[lost] <= result.half_width[lost]))
        assert not result.error_map[~lost].any() and result.baseline_error > result.expected_error
    assert 0.75 < np.mean(ratios) < 1.25 and 0.85 < np.mean(covered) < 0.95


def test_error_map_increases_beyond_validated_gap_length():
    x = gaussian_process("rough", 3000)
    damaged = np.where(np.arange(3000) < 2000, np.nan, x)
    errors = autoprior.fill(damaged, effort="quick", full_output=True).error_map
    assert errors[:1000].min() > 0.7 * np.nanstd(damaged) and errors[1999] < errors[0] / 2


def test_interrupt_returns_best_result_so_far():
    truth, calls = make_series(600, kind="rough"), []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.

    def interrupt_once(label, done, total):
        calls.append(label)
        if label == "Validating autoregression" and calls.count(label) == 1:
            signal.raise_signal(signal.SIGINT)

    result = solve(degrade(truth, "random:0.5"), progress=interrupt_once)
    assert result.stopped and compute_rmse(result.x, truth) < 0.4 * truth.std()
    assert {trial.prior.name for trial in result.trials} == {"smoothness", "gaussian-process"}
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("task", ["random:0.5", "noise:0.05", "blur:1", "compress:500"])
def test_time_limit_without_trials_returns_baseline(task):
    result = solve(degrade(make_image(), task), time_limit=1e-9)
    assert (
        result.stopped
        and not result.trials
        and compute_rmse(result.x, make_image()) < make_image().std()
    )


def test_custom_prior_is_found_by_name():
    @dataclass(frozen=True)
    class Flat(Prior):
        name = "flat"
        enabled_by_default = False

        def start(self, problem, seed, hardware):
            return Direct(lambda: np.zeros(problem.operator.signal_shape))

    damaged = np.where(np.arange(80) % 4 == 1, np.nan, np.sin(np.arange(80)))
    assert autoprior.fill(damaged, prior="flat")[1] == pytest.approx(np.nanmean(damaged))


def test_tuning_follows_metric_and_generalizes(monkeypatch):
    examples = [gaussian_process("smooth", 600, seed) for seed in range(2)]
    recipe = autoprior.tune(examples, "random:0.5", prior="smoothness")
    new = gaussian_process("smooth", 700, seed=5)
    assert (
        recipe.members[0].prior.degree == 2
        and compute_rmse(solve(degrade(new, "random:0.5"), recipe).x, new) < 1e-3
    )
    worst = autoprior.tune(examples, "random:0.5", prior="smoothness", metric=compute_rmse)
    assert [member.prior.degree for member in worst.members] == [1]
    assert (
        0.99 < autoprior.tune(examples, "random:0.5", prior="smoothness", metric="ssim").score <= 1
    )

    small = {
        "channels": (4, 8),
        "layers": (2, 3, 4),
        "input_size": (8, 12),
        "step_size": (0.01, 0.011),
    }
    space = {name: replace(deep_decoder.PAPER_SPACE[name], values=v) for name, v in small.items()}
    monkeypatch.setattr(deep_decoder, "PAPER_SPACE", deep_decoder.Space(space))
    (member,) = autoprior.tune([make_series(60)], "random:0.5", schedule="paper").members
    assert member.prior.optimizer == "adam" and member.prior.channels <= 11


def test_unvalidated_gaps_stay_near_interpolation():
    truth = np.stack([gaussian_process("rough", 600, seed) for seed in range(3)], 1)
    damaged, times = truth.copy(), np.arange(600)
    damaged[1::2] = np.nan
    lines = np.stack([np.interp(times, times[::2], column[::2]) for column in truth.T], 1)
    assert (
        build_criterion(Problem(Mask(np.isfinite(damaged), 3), damaged)).unvalidated_fraction > 0.9
    )
    assert compute_rmse(autoprior.fill(damaged), truth) < 1.01 * compute_rmse(lines, truth)


def test_exact_recovery_is_not_shrunk_toward_anchor():
    truth, rng = np.repeat([0.0, 1, -1, 0.5], 40), np.random.default_rng(0)
    operator = autoprior.operators.Matrix(rng.normal(size=(64, 160)))
    result = solve(Problem(operator, operator.forward(truth[:, None])), prior="tv,gaussian-process")
    assert compute_rmse(result.x, truth) < 2e-3
