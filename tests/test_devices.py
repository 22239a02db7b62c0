"""Any device other than "cpu" selects PyTorch, so "cpu:0" tests most of that path without a GPU."""

import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import OPERATORS, compute_rmse, make_blobs, make_image, make_kspace, make_line_mask

import autoprior
from autoprior import FitError, Member, Problem, Recipe
from autoprior.core import Hardware
from autoprior.priors.networks.conv_decoder import ConvDecoder
from autoprior.priors.networks.deep_decoder import DeepDecoder
from autoprior.priors.networks.deep_image_prior import DeepImagePrior
from autoprior.priors.networks.torch_network import TorchNetwork
from autoprior.priors.smoothness import Smoothness

gpu = pytest.mark.gpu
DEVICES = ["cpu:0", pytest.param("cuda", marks=gpu)]
NETWORKS = [
    DeepDecoder(channels=12, layers=3, input_size=8),
    ConvDecoder(channels=12, layers=3, filter_size=4),
    DeepImagePrior(channels=12, levels=2),
]
INPAINTING_PROBLEM = autoprior.degrade(make_image(24, 30, 3), "random:0.5")


def compute_estimate(prior, device, steps, problem):
    fit = prior.start(problem, 0, Hardware(device))
    fit.advance(steps)
    return fit.estimate()


@pytest.fixture(params=[(200,), (24, 30)], ids=["series", "image"])
def blur_problem(request):
    operator = OPERATORS["Blur"](request.param, 2)
    x = np.random.default_rng(0).random(operator.signal_shape)
    return Problem(operator, operator.forward(x))


@gpu
@pytest.mark.parametrize("prior", NETWORKS, ids=lambda prior: prior.name)
def test_gpu_fit_matches_cpu_fit(prior, blur_problem, full_precision):
    assert (
        compute_rmse(
            *(compute_estimate(prior, device, 3, blur_problem) for device in ("cpu", "cuda"))
        )
        < 0.02
    )


@gpu
@pytest.mark.parametrize("prior", NETWORKS, ids=lambda prior: prior.name)
def test_gpu_fit_is_deterministic(prior, blur_problem):
    prior = replace(prior, optimizer="soap", keep="average")
    assert np.array_equal(*(compute_estimate(prior, "cuda", 25, blur_problem) for _ in range(2)))
    assert not torch.backends.cudnn.deterministic


@gpu
@pytest.mark.parametrize("prior", ["deep-decoder", "conv-decoder", "dip"])
def test_gpu_search_error_is_close_to_cpu_search_error(prior):
    full_kspace = make_kspace()
    options = {"prior": prior, "effort": "quick", "jobs": 4}
    errors = [
        (
            compute_rmse(
                autoprior.solve(INPAINTING_PROBLEM, device=device, **options).x,
                make_image(24, 30, 3),
            ),
            compute_rmse(
                autoprior.mri(full_kspace * make_line_mask(), device=device, **options),
                autoprior.mri(full_kspace),
            ),
        )
        for device in ("cuda", "cpu")
    ]
    assert np.all(np.divide(*errors) < 1.3)


@gpu
def test_gpu_operator_is_usable_by_gpu_network():
    x = torch.linspace(0, 6, 100, device="cuda").sin()
    problem = autoprior.adapt(lambda x: x[1:] + x[:-1], x[1:] + x[:-1], (100,))
    estimate = autoprior.solve(problem, prior="deep-decoder", effort="quick", device="cuda").x
    assert compute_rmse(estimate, x.cpu().numpy()) < 0.05
    members = Member(NETWORKS[0], 50, repeats=8), Member(Smoothness(), repeats=8)
    estimates = [
        autoprior.solve(problem, Recipe(members), device=device, jobs=4).x
        for device in ("cpu", "cuda")
    ]
    assert compute_rmse(*estimates) < 0.05


@gpu
def test_gpu_trained_flow_runs_on_cpu(cli):
    np.save("examples.npy", make_blobs(400, 8))
    cli("train-flow examples.npy -o f.safetensors --device cuda --time-limit 3")
    truth = make_blobs(1, 8, seed=9)[0] / 255
    noisy = autoprior.degrade(truth, "noise:0.1")
    assert (
        compute_rmse(autoprior.solve(noisy, flow="f.safetensors").x.ravel(), truth.ravel()) < 0.08
    )


@pytest.mark.parametrize("device", DEVICES)
def test_device_fits_are_serialized_while_other_priors_run_concurrently(device, monkeypatch):
    active_networks = set()
    concurrency_levels = []
    barrier = threading.Barrier(2, timeout=30)
    forward = TorchNetwork.forward
    start = Smoothness.start

    def record_concurrency(network):
        active_networks.add(network)
        time.sleep(0.002)
        concurrency_levels.append(len(active_networks))
        active_networks.remove(network)
        return forward(network)

    def start_after_barrier(*arguments):
        barrier.wait()
        return start(*arguments)

    monkeypatch.setattr(TorchNetwork, "forward", record_concurrency)
    monkeypatch.setattr(Smoothness, "start", start_after_barrier)
    members = Member(NETWORKS[0], 5, repeats=4), Member(Smoothness(), repeats=2)
    autoprior.solve(INPAINTING_PROBLEM, Recipe(members), device=device, jobs=2)
    assert set(concurrency_levels) == {1}


def test_device_out_of_memory_raises_fit_error(monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(TorchNetwork, "forward", raise_out_of_memory)
    with pytest.raises(FitError, match="too much memory"):
        autoprior.solve(INPAINTING_PROBLEM, Recipe((Member(NETWORKS[0], 5),)), device="cpu:0")
