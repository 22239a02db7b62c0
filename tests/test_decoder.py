import os
import runpy
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from samples import OPERATORS, compute_rmse, make_series

import autoprior
from autoprior import InputError, Problem
from autoprior.core import Hardware
from autoprior.operators import Identity
from autoprior.priors.networks.cpu_decoder import CpuDecoder
from autoprior.priors.networks.deep_decoder import DeepDecoder, build_smoothing_filter
from autoprior.priors.networks.torch_decoder import build_torch_decoder
from autoprior.solvers.optimizers import Adam, Soap

SMALL_DECODER = DeepDecoder(channels=12, layers=3, input_size=8, filter_size=3)
TORCH_CPU = Hardware("cpu:0")  # Any device other than "cpu" selects the PyTorch implementation.


def compute_reference_output(latent, block_shapes, filter_size, weights, head, norms):
    """Evaluate the paper's layers one by one, in double precision."""
    ndim = latent.ndim - 1
    axis_offsets = torch.arange(filter_size) - (filter_size - 1) / 2
    offsets = torch.meshgrid(*[axis_offsets] * ndim, indexing="ij")
    taps = torch.exp(-2 * torch.stack(offsets).double().square().sum(0).sqrt())
    convolve = F.conv1d if ndim == 1 else F.conv2d
    mode = "linear" if ndim == 1 else "bilinear"
    axes = tuple(range(2, 2 + ndim))
    x = torch.tensor(latent).double().movedim(-1, 0)[None]
    for block, shape in enumerate(block_shapes):
        x = F.pad(x, [(filter_size - 1) // 2, filter_size // 2] * ndim)
        x = convolve(x.transpose(0, 1), (taps / taps.sum())[None, None]).transpose(0, 1)
        x = torch.einsum("oc,bc...->bo...", weights[block], x)
        x = F.interpolate(x, shape, mode=mode, align_corners=True).relu()
        variance = x.var(axes, keepdim=True, correction=0)
        x = (x - x.mean(axes, keepdim=True)) / (variance + 1e-5).sqrt()
        x = (x.movedim(1, -1) * norms[2 * block] + norms[2 * block + 1]).movedim(-1, 1)
    return x[0].movedim(0, -1) @ head[0].T


def assert_matches_reference(build_network, hardware, prior, shape, output_count):
    rng = np.random.default_rng(0)
    channels = prior.channels
    block_shapes = prior.compute_block_shapes(shape)
    block_count = len(block_shapes)
    latent = rng.random((*[prior.input_size] * len(shape), channels), np.float32)
    parameters = [
        np.float32(rng.normal(size=(block_count, channels, channels))),
        np.float32(rng.normal(size=(1, output_count, channels))),
        np.float32(rng.normal(size=(2 * block_count, channels))),
    ]
    leaves = [torch.tensor(value).double().requires_grad_() for value in parameters]
    reference = compute_reference_output(latent, block_shapes, prior.filter_size, *leaves)
    output_gradient = np.float32(rng.normal(size=reference.shape))
    expected_gradients = torch.autograd.grad(
        reference, leaves, torch.tensor(output_gradient).double()
    )
    expected_output = reference.detach().numpy()
    taps = build_smoothing_filter(prior.filter_size, len(shape))
    network = build_network(latent, block_shapes, taps, parameters, hardware)
    for _ in range(2):  # The second pass detects stale state from the first.
        output = network.to_numpy(network.forward())
        assert compute_rmse(output, expected_output) < 1e-4 * compute_rmse(expected_output)
        gradients = network.backward(network.to_device(output_gradient))
        for actual, expected in zip(gradients, expected_gradients, strict=True):
            tolerance = 5e-3 * compute_rmse(expected.numpy()) + 1e-5
            assert compute_rmse(network.to_numpy(actual), expected.numpy()) < tolerance


@pytest.mark.parametrize("build_network", [CpuDecoder, build_torch_decoder])
@given(
    shape=st.lists(st.integers(5, 40), min_size=1, max_size=2).map(tuple),
    output_count=st.sampled_from([1, 3, 19]),
    channels=st.sampled_from([5, 8, 17, 24, 64]),
    layers=st.integers(2, 4),
    input_size=st.integers(3, 12),
    filter_size=st.sampled_from([1, 2, 3, 4, 11, 40]),
)
def test_output_and_gradients_match_reference(build_network, shape, output_count, **settings):
    prior = DeepDecoder(**settings)
    assert_matches_reference(build_network, Hardware(), prior, shape, output_count)


@pytest.mark.parametrize("shape", [(3001,), (97, 130), (1, 2500), (2500, 1)])
def test_multithreaded_passes_match_reference(shape):
    prior = replace(SMALL_DECODER, channels=40, filter_size=4)
    assert_matches_reference(CpuDecoder, Hardware(threads=2), prior, shape, 2)


def test_multithreaded_fit_is_independent_of_worker_timing(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    prior = replace(SMALL_DECODER, channels=40, layers=5)
    problem = Problem(Identity((80, 60)), np.random.default_rng(0).random((80, 60)))

    def compute_estimate(_=None):
        fit = prior.start(problem, 0, Hardware(threads=4))
        assert fit.network.decoder.workspace.chunk_counts.max() == 4
        fit.advance(20)
        return fit.estimate()

    with ThreadPoolExecutor(3) as executor:
        concurrent_estimates = list(executor.map(compute_estimate, range(3)))
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *_: Future())  # No worker starts.
    expected = compute_estimate()
    assert all(np.array_equal(estimate, expected) for estimate in concurrent_estimates)


def test_fit_matches_shared_reference_under_pytorch_adam(shared):
    module = runpy.run_path(shared / "yardstick" / "reference_decoder.py")
    reference = module["ReferenceDecoder"](module["Setup"]((150,), 1, 12, 3, 8, 3))
    truth = make_series(150)
    fit = SMALL_DECODER.start(Problem(Identity((150,)), truth, bounds=(0, 1)), 0, Hardware())
    weights, head, _ = fit.network.parameters
    for layer, weight in zip([*reference.mixes, reference.head], [*weights, *head], strict=True):
        layer.weight.data = torch.tensor(weight)[..., None]
    reference.latent = torch.tensor(fit.network.decoder.workspace.coarse[:8, :12].T[None])
    optimizer = torch.optim.Adam(reference.parameters(), lr=SMALL_DECODER.step_size)
    for _ in range(15):
        optimizer.zero_grad()
        F.mse_loss(reference()[0], torch.tensor(truth[:, 0]).float()).backward()
        optimizer.step()
    fit.advance(15)
    assert compute_rmse(fit.network.parameters[1], reference.head.weight.detach().numpy()) < 1e-3


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_adam_matches_pytorch(convert):
    initial_value, *gradients = np.float32(np.random.default_rng(0).normal(size=(20, 4, 5)))
    expected = torch.tensor(initial_value)
    reference_optimizer = torch.optim.Adam([expected], lr=0.03)
    optimizer = Adam(convert(initial_value))
    for gradient in gradients:
        expected.grad = torch.tensor(gradient)
        reference_optimizer.step()
        optimizer.step(convert(gradient), 0.03)
    assert compute_rmse(np.asarray(optimizer.value), expected.numpy()) < 1e-6


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_soap_outperforms_adam_on_rotated_ill_conditioned_quadratic(convert):
    rng = np.random.default_rng(0)
    roots = [np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.geomspace(1, 0.03, 8) for _ in range(2)]
    left, right = (convert(np.float32(root @ root.T)) for root in roots)
    errors = {}
    for optimizer_class in (Soap, Adam):
        initial_value = np.float32(np.random.default_rng(1).normal(size=(1, 8, 8)))
        optimizer = optimizer_class(convert(initial_value))
        for step in range(400):
            optimizer.step(left @ optimizer.value @ right, 0.05 * (1 - step / 400))
        errors[optimizer_class] = compute_rmse(np.asarray(optimizer.value))
    assert errors[Soap] < errors[Adam] / 5


def run_fit(prior, hardware, step_counts, operator_name="Mask"):
    operator = OPERATORS[operator_name]((60,), 2)
    fit = prior.start(Problem(operator, operator.forward(make_series(60, 2))), 3, hardware)
    for step_count in step_counts:
        fit.advance(step_count)
    return fit


@pytest.mark.parametrize("settings", [{}, {"optimizer": "soap", "keep": "average", "decay": 9}])
def test_resumed_fit_equals_uninterrupted_fit(settings):
    prior = replace(SMALL_DECODER, **settings)
    expected = run_fit(prior, Hardware(), [30]).estimate()
    assert np.array_equal(run_fit(prior, Hardware(), [1, 12, 17]).estimate(), expected)


@pytest.mark.parametrize("operator_name", OPERATORS)
@pytest.mark.parametrize(
    "hardware", [TORCH_CPU, pytest.param(Hardware("cuda"), marks=pytest.mark.gpu)]
)
def test_pytorch_fit_matches_compiled_fit(hardware, operator_name, full_precision):
    expected = run_fit(SMALL_DECODER, Hardware(), [8], operator_name).estimate()
    assert (
        compute_rmse(run_fit(SMALL_DECODER, hardware, [8], operator_name).estimate(), expected)
        < 5e-3
    )


@pytest.mark.parametrize("operator_name", ["Mask", "Circulant", "Downsample"])
@pytest.mark.parametrize("optimizer", ["adam", "soap"])
def test_steps_read_no_value_from_device(optimizer, operator_name):
    """Tensors on the meta device have no values, so any read raises."""
    prior = replace(SMALL_DECODER, optimizer=optimizer)
    assert run_fit(prior, Hardware("meta"), [12], operator_name).step_count == 12


def test_smoothing_filter_matches_formula():
    assert np.allclose(build_smoothing_filter(3, 1), np.array([1, np.e**2, 1]) / (2 + np.e**2))


def test_candidates_with_equal_truncated_filters_share_canonical_form():
    problem = Problem(Identity((9,)), np.ones(9))
    canonical = {DeepDecoder(filter_size=size).canonicalize(problem) for size in (15, 29, 73)}
    assert len(canonical) == 1
    assert DeepDecoder(filter_size=16).canonicalize(problem) not in canonical


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": 1}, "layers must be >= 2, got 1"),
        ({"channels": 0}, "channels must be >= 1, got 0"),
        ({"decay": -1}, "decay must be >= 0, got -1"),
        ({"step_size": np.nan}, "step_size must be > 0, got nan"),
    ],
)
def test_invalid_setting_error_names_parameter_and_value(settings, message):
    with pytest.raises(InputError, match=message):
        DeepDecoder(**settings)


def test_kernels_compile_once_for_all_shapes_in_read_only_install(python, tmp_path):
    package = shutil.copytree(
        Path(autoprior.__file__).parent, tmp_path / "autoprior", ignore=lambda *_: ["__pycache__"]
    )
    # No user, not even root, can create a file inside a regular file.
    (package / "kernels" / "__pycache__").touch()
    code = """if True:
        import logging, numpy as np
        from autoprior.solvers.optimizers import Adam, apply_adam_update
        logging.basicConfig(level="INFO")
        for shape in [(3,), (2, 5, 4)]:
            Adam(np.ones(shape, "f")).step(np.ones(shape, "f"), 0.1)
        print(len(apply_adam_update.signatures))"""

    def count_compilation_messages(cache_directory):
        variables = dict.fromkeys(["XDG_CACHE_HOME", "HOME"], str(cache_directory))
        variables["PYTHONPATH"] = str(tmp_path)
        process = python(code, cwd=tmp_path, env=os.environ | variables)
        assert process.stdout == "1\n"
        return process.stderr.count("Compiling")

    assert count_compilation_messages(tmp_path / "cache") == 1
    assert count_compilation_messages(tmp_path / "cache") == 0
    assert count_compilation_messages(package / "__init__.py") == 1  # An unwritable cache.
