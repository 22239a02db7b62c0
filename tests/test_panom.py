"""PANOM and the flow prior, against the closed forms of a linear Gaussian flow."""

import json
from dataclasses import replace
from pathlib import Path

import normflows
import numpy as np
import pytest
import torch
from PIL import Image
from samples import compute_rmse, make_blobs
from scipy.fft import idct
from scipy.optimize import minimize

import autoprior
from autoprior import Flow, InputError, Noise, Panom, Problem, solve_many
from autoprior.core import Hardware
from autoprior.operators import Identity
from autoprior.panom.adaptive_fit import BalanceFit, Calibration, PosterFit
from autoprior.pipeline import panom_solver
from autoprior.priors.flows.prior import FlowPrior
from autoprior.runtime.context import Runtime
from autoprior.runtime.settings import Settings

STORED_FLOW = Path(__file__).with_name("stored") / "flow-1.safetensors"
SIZE = 128
STD = 0.1
BASIS = idct(np.eye(SIZE), axis=0, norm="ortho") * 1.5 / (1 + np.arange(SIZE)) ** 0.9
SIGNALS = 1 + np.random.default_rng(0).standard_normal((116, SIZE)) @ BASIS.T
TRUTHS = SIGNALS[100:]
NOISY_PROBLEMS = [autoprior.degrade(x, f"noise:{STD}", seed=seed) for seed, x in enumerate(TRUTHS)]


class LinearFlow(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("basis", torch.tensor(BASIS).float())

    def decode(self, z):
        return (1 + z @ self.basis.T)[..., None], z.new_zeros(len(z))

    def encode(self, x):
        return torch.linalg.solve(self.basis, (x[..., 0] - 1).T).T, x.new_zeros(len(x))


FLOW = Flow(LinearFlow(), SIGNALS[:100, :, None])


def solve_closed_form(problem, beta):
    """Return the minimizer of the objective, which is the posterior mean if `beta` is 1."""
    matrix = np.stack([problem.operator.forward(unit[:, None]).ravel() for unit in np.eye(SIZE)], 1)
    latent_matrix = matrix @ BASIS
    residual = problem.y.ravel() - matrix.sum(1)
    normal = latent_matrix.T @ latent_matrix + beta * problem.noise.std**2 * np.eye(SIZE)
    return 1 + BASIS @ np.linalg.solve(normal, latent_matrix.T @ residual)


def compute_loss(results, problems=NOISY_PROBLEMS):
    """Return the error in dB relative to that of the posterior mean."""
    best = compute_rmse([solve_closed_form(problem, 1) for problem in problems], TRUTHS)
    return 20 * np.log10(compute_rmse([result.x for result in results], TRUTHS) / best)


@pytest.mark.parametrize(
    "task", ["noise:0.1", "random:0.5", "compress:50", "blur:1", "downsample:2"]
)
def test_fixed_weight_matches_closed_form(task):
    problems = [autoprior.degrade(x, task, noise=0.1, seed=i) for i, x in enumerate(TRUTHS[:2])]
    for result, problem in zip(solve_many(problems, flow=FLOW, beta=2), problems, strict=True):
        assert compute_rmse(result.x, solve_closed_form(problem, 2)) < 2e-3


def test_poisson_fit_matches_direct_minimization():
    problem = autoprior.degrade(TRUTHS[0], "poisson:30")

    def compute_objective(z):
        rate = 30 * (1 + BASIS @ z)
        counts = 30 * problem.y[:, 0]
        return np.sum(rate - counts * np.log(np.abs(rate))) + z @ z / 2

    expected = 1 + BASIS @ minimize(compute_objective, np.zeros(SIZE)).x
    assert compute_rmse(autoprior.solve(problem, flow=FLOW, beta=1).x, expected) < 2e-3


def test_objective_includes_log_determinant():
    class Exponential:
        """Its density peaks at exp(-1), and without the determinant it would at 1."""

        def decode(self, z):
            return z.exp()[..., None], z.sum(1)

    problem = Problem(Identity((4,)), np.ones(4), Noise(100))
    x = autoprior.solve(problem, flow=Flow(Exponential(), np.arange(8).reshape(2, 4, 1)), beta=1).x
    assert np.allclose(x, np.exp(-1), atol=0.01)


@pytest.mark.parametrize(("alpha", "flipped"), [(1, 0), (0, 1)])
def test_poster_rule_converges_only_with_correct_gamma_signs(alpha, flipped, monkeypatch):
    panom = replace(Panom.poster(alpha, "best", steps=150), count=16, start=0.3)
    assert compute_loss(solve_many(NOISY_PROBLEMS, flow=FLOW, beta=panom)) < 0.35
    compute_gammas = PosterFit.compute_gammas
    signs = np.where(np.arange(2) == flipped, -1, 1)[:, None]
    monkeypatch.setattr(PosterFit, "compute_gammas", lambda fit: signs * compute_gammas(fit))
    assert compute_loss(solve_many(NOISY_PROBLEMS, flow=FLOW, beta=panom)) > 1.5


def test_poster_rule_with_clean_references_improves_with_both_gammas():
    losses = [
        compute_loss(solve_many(NOISY_PROBLEMS, flow=FLOW, beta=Panom.poster(a, steps=150)))
        for a in (0, 0.5)
    ]
    assert losses[1] < min(losses[0], 0.4)


@pytest.mark.parametrize("start", [None, 0.01, 100])
def test_default_rule_converges_from_any_initial_weight(start):
    results = solve_many(NOISY_PROBLEMS, flow=FLOW, beta=Panom(start=start))
    assert compute_loss(results) < 0.15
    assert len({result.beta for result in results}) == len(NOISY_PROBLEMS)
    assert results[0].trajectory.shape == (51, 1) and results[0].trajectory[-1] == results[0].beta
    expected = np.mean([result.expected_error for result in results])
    assert expected == pytest.approx(
        compute_rmse([result.x for result in results], TRUTHS), rel=0.25
    )


def test_unknown_noise_is_estimated_by_cross_validation():
    problems = [autoprior.degrade(x, "compress:100", noise=0.2) for x in TRUTHS]
    without_noise = [replace(problem, noise=None) for problem in problems[:3]]
    outputs = [result.x for result in solve_many(without_noise, flow=FLOW, effort="quick")]
    best = [solve_closed_form(problem, 1) for problem in problems[:3]]
    assert compute_rmse(outputs, TRUTHS[:3]) < 1.3 * compute_rmse(best, TRUTHS[:3])


def test_calibration_is_cached_and_recomputed_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOPRIOR_CACHE", str(tmp_path))
    calls = []
    compute_calibration = panom_solver.compute_calibration

    def record_call(*arguments):
        calls.append(arguments)
        return compute_calibration(*arguments)

    monkeypatch.setattr(panom_solver, "compute_calibration", record_call)
    outputs = [
        autoprior.solve(NOISY_PROBLEMS[0], flow=FLOW, effort="quick", jobs=n).x for n in (1, 2)
    ]
    (path,) = tmp_path.iterdir()
    stored = json.loads(path.read_text())
    assert stored.keys() == {"weight", "balance", "errors", "closeness", "ratio", "check"}
    assert sum(np.size(value) for value in stored.values()) == 6  # No signal values.
    path.write_text(path.read_text().replace("1", "2", 1))
    outputs.append(autoprior.solve(NOISY_PROBLEMS[0], flow=FLOW, effort="quick").x)
    assert len(calls) == 2 and not np.ptp(outputs, 0).any()


@pytest.mark.parametrize("prior", ["tv", "wavelet"])
def test_adaptive_sparse_weight_nearly_matches_oracle_grid_search(prior):
    options = {"examples": SIGNALS[:100], "prior": prior}
    outputs = solve_many(NOISY_PROBLEMS[:4], beta=Panom(steps=15, count=4), **options)
    grid = autoprior.study.grid_search(
        NOISY_PROBLEMS[:4], TRUTHS[:4], [0.25, 0.5, 1, 2], effort="quick", **options
    )
    assert compute_rmse([r.x for r in outputs], TRUTHS[:4]) < 1.06 * compute_rmse(
        [r.x for r in grid], TRUTHS[:4]
    )
    assert outputs[0].recipe.members[0].prior.weight == outputs[0].beta


def test_normflows_model_works_as_flow():
    class Adapter(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def decode(self, z):
            x, log_det = self.model.forward_and_log_det(z)
            return x[..., None], log_det

        def encode(self, x):
            return self.model.inverse_and_log_det(x[..., 0])

    torch.manual_seed(0)
    layers = [normflows.flows.InvertibleAffine(8, use_lu=False), normflows.flows.AffineConstFlow(8)]
    model = normflows.NormalizingFlow(normflows.distributions.DiagGaussian(8, False), layers)
    x = torch.randn(500, 1) * torch.linspace(0.5, 1, 8) + 0.05 * torch.randn(500, 8)
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(250):
        optimizer.zero_grad()
        model.forward_kld(x).backward()
        optimizer.step()
    noisy = [autoprior.degrade(each, "noise:0.3", seed=i) for i, each in enumerate(x[:30].numpy())]
    results = solve_many(noisy, flow=Flow(Adapter(model), x[30:130, :, None]), effort="quick")
    assert compute_rmse([result.x for result in results], x[:30].numpy()) < 0.2


@pytest.mark.parametrize("length", [50, 300])
@pytest.mark.parametrize("task", ["noise:0.1", "block:0.2", "compress:40"])
def test_signal_of_other_length_is_recovered_in_patches(task, length):
    truth = np.r_[TRUTHS[0], TRUTHS[0, ::-1], TRUTHS[0]][:length]
    problem = autoprior.degrade(truth, task, seed=3)
    result = autoprior.solve(problem, flow=FLOW, beta=Panom(steps=40, count=8))
    assert compute_rmse(result.x, truth) < 0.11
    if problem.has_exact_samples:
        assert np.array_equal(result.x[known := problem.operator.known[:, 0]], truth[known])


def test_table_is_imputed_in_original_units():
    table = np.stack([1e5 + 300 * SIGNALS[:100], 1e-3 * SIGNALS[:100]], -1)[:, :32]
    flow = autoprior.train_flow(table[1:], kind="series", steps=1)
    incomplete = table[0].copy()
    incomplete[8:24, 0] = np.nan
    assert (
        compute_rmse(autoprior.fill(incomplete, flow=flow, beta=0.5), table[0])
        < 0.3 * table[0, :, 0].std()
    )
    measured = autoprior.degrade(table[0], "compress:64", kind="series")
    assert (
        compute_rmse(autoprior.solve(measured, flow=flow, beta=0.5).x, table[0])
        < table[0, :, 0].std()
    )


def test_commands_normalize_each_file_to_flow_units(cli):
    truth = np.block([list(row) for row in make_blobs(4, 8, seed=9).reshape(2, 2, 8, 8)])
    noisy = np.clip(truth + np.random.default_rng(0).normal(0, 12, truth.shape), 0, 255)
    Image.fromarray(np.uint8(noisy)).save("8.png")
    Image.fromarray(np.uint16(noisy) * 257).save("16.png")
    options = "--effort quick --flow", STORED_FLOW
    assert "PANOM" in cli("denoise 8.png -o a.npy --noise 12 --report r.html", *options)
    cli("denoise 16.png -o b.npy --noise 3084", *options)
    assert (
        compute_rmse(np.load("a.npy"), truth) < 10
        and compute_rmse(np.load("b.npy") / 257, np.load("a.npy")) < 0.5
    )
    assert "one line for each patch" in Path("r.html").read_text()
    np.save("batch.npy", np.uint8([noisy, noisy.T]))
    cli("denoise batch.npy -o both.npy --noise 12", *options)
    assert compute_rmse(np.load("both.npy")[0], np.load("a.npy")) < 0.2
    np.save("float.npy", noisy)
    assert "other units" in cli("denoise float.npy -o c.npy", *options, fails=True)
    assert "needs a flow" in cli("denoise 8.png -o c.npy --beta 1", fails=True)
    np.save("series.npy", [1, np.nan, 2])
    assert "examples are images" in cli("fill series.npy -o c.npy", *options, fails=True)


def test_expired_time_limit_returns_baseline_estimate():
    result = autoprior.solve(NOISY_PROBLEMS[0], flow=FLOW, time_limit=1e-6)
    assert (
        result.stopped and compute_rmse(result.x, TRUTHS[0]) < STD and result.expected_error is None
    )


@pytest.mark.parametrize("options", [{"beta": -1}, {"prior": "patches"}, {"examples": SIGNALS}])
def test_invalid_or_conflicting_options_are_refused(options):
    with pytest.raises(InputError):
        autoprior.solve(NOISY_PROBLEMS[0], flow=FLOW, **options)


def test_flow_prior_satisfies_prior_interface():
    problem = NOISY_PROBLEMS[0]
    fit = FlowPrior(FLOW, weight=2).start(problem, 0, Hardware())
    fit.advance(100)
    assert fit.estimate().shape == (SIZE, 1)
    assert compute_rmse(fit.estimate()[:, 0], solve_closed_form(problem, 2)) < 2e-3
    assert FlowPrior.supports(problem)
    assert not FlowPrior.supports(Problem(Identity((4, 4, 4)), np.ones((4, 4, 4))))


def test_panom_fit_is_independent_of_step_division():
    trajectories = []
    for step_counts in ([7], [1, 4, 2]):
        inner_fit = FlowPrior(FLOW).start_batch(NOISY_PROBLEMS[:2], np.ones(2), 7, Hardware())
        fit = BalanceFit(inner_fit, Panom(steps=7, inner=3), Calibration())
        for step_count in step_counts:
            fit.advance(step_count)
        trajectories.append(fit.trajectory)
    assert np.shape(trajectories) == (2, 4, 2)  # The start, and steps 3, 6 and 7.
    assert np.array_equal(*trajectories)


def test_prior_discovery_does_not_import_torch(python):
    discover = "from autoprior.priors import get_prior_classes; get_prior_classes()"
    assert python(f"import sys; {discover}; print('torch' in sys.modules)").stdout == "False\n"


def test_user_network_is_evaluated_without_changing_its_mode():
    class DropoutFlow(LinearFlow):
        def __init__(self):
            super().__init__()
            self.dropout = torch.nn.Dropout()
            self.gain = torch.nn.Parameter(torch.ones(()))
            self.cached_gain = 2 * self.gain  # A non-leaf tensor, as in weight normalization.

        def decode(self, z):
            return super().decode(self.gain * self.dropout(z))

    network = DropoutFlow()
    result = autoprior.solve(NOISY_PROBLEMS[0], flow=Flow(network, FLOW.examples), beta=2)
    assert compute_rmse(result.x, solve_closed_form(NOISY_PROBLEMS[0], 2)) < 2e-3
    assert all(module.training for module in network.modules())
    assert network.gain.requires_grad
    assert network.gain.grad is None


def test_volume_is_refused():
    problem = Problem(Identity((4, 4, 4)), np.ones((4, 4, 4)), Noise(0.1))
    with pytest.raises(InputError, match="not scans or volumes"):
        autoprior.solve(problem, flow=FLOW)


def test_study_fingerprint_matches_format_version_1():
    examples = np.arange(64.0).reshape(4, 16) % 5
    runtime = Runtime(Settings(prior="tv", examples=examples))
    fingerprint = panom_solver.PanomSolver(runtime).compute_fingerprint(NOISY_PROBLEMS[0])
    assert fingerprint == "e5536d6b823b9728432c87094e13a993"


@pytest.mark.gpu
@pytest.mark.parametrize("task", ["noise:0.1", "compress:30"])
def test_gpu_fit_matches_cpu_fit(task):
    flow = autoprior.train_flow(make_blobs(400, 8), steps=20, device="cuda")
    problems = [autoprior.degrade(x / 255, task, noise=0.05) for x in make_blobs(3, 8, seed=9)]
    estimates = [[r.x for r in solve_many(problems, flow=flow, device=d)] for d in ("cpu", "cuda")]
    assert compute_rmse(*estimates) < 0.01
