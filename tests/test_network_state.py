"""Network fits leave the process's Numba and PyTorch state unchanged, under threads and `fork`."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import autoprior
from autoprior import Member, Recipe
from autoprior.priors.networks import DeepImagePrior
from autoprior.priors.networks.torch_state import SeededInitialization, limit_torch_threads

FORK_SCRIPT = """
import os, signal
import numba, numpy as np
from autoprior import Problem
from autoprior.core import Hardware
from autoprior.operators import Identity
from autoprior.priors.networks import ConvDecoder, DeepDecoder, DeepImagePrior

problem = Problem(Identity((64, 64)), np.random.default_rng(0).random((64, 64)))
priors = [
    DeepDecoder(channels=40, layers=3, input_size=8),
    ConvDecoder(channels=8, layers=2),
    DeepImagePrior(channels=16, levels=1),
]

def compute_estimates():
    fits = [prior.start(problem, 0, Hardware(threads=2)) for prior in priors]
    for fit in fits:
        fit.advance(2)
    return [fit.estimate() for fit in fits]

expected = compute_estimates()
if os.fork() == 0:
    signal.alarm(60)  # Terminates a deadlocked child.
    os._exit(0 if np.array_equal(compute_estimates(), expected) else 1)
print("child exit code:", os.waitstatus_to_exitcode(os.wait()[1]))
print("parent repeats:", np.array_equal(compute_estimates(), expected))
try:
    print("Numba layer:", numba.threading_layer())
except ValueError:
    print("Numba layer: not started")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_forked_child_repeats_multithreaded_fits_and_numba_pool_is_not_started(python):
    assert python(FORK_SCRIPT).stdout.splitlines() == [
        "child exit code: 0",
        "parent repeats: True",
        "Numba layer: not started",
    ]


def call_in_new_thread(function):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()


def get_torch_state():
    return {
        "thread counts": torch.__config__.parallel_info(),
        "thread count of a new thread": call_in_new_thread(torch.get_num_threads),
        "cudnn": (torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark),
        "rng": torch.get_rng_state().tolist(),
    }


def test_thread_limit_applies_only_to_calling_thread():
    initial_state = get_torch_state()
    count = torch.get_num_threads() + 1
    with limit_torch_threads(count):
        assert torch.get_num_threads() == count
        other_count = call_in_new_thread(torch.get_num_threads)
    assert other_count == initial_state["thread count of a new thread"]
    assert get_torch_state() == initial_state


def test_overlapping_calls_leave_torch_state_unchanged(monkeypatch):
    barrier = threading.Barrier(2, timeout=30)
    compute_gradients = torch.autograd.grad

    def compute_gradients_after_barrier(*arguments):
        barrier.wait()  # Both calls are now inside their thread limits.
        return compute_gradients(*arguments)

    def denoise_image(jobs):
        noisy = np.random.default_rng(0).random((16, 16))
        recipe = Recipe((Member(DeepImagePrior(channels=4, levels=1), 2),))
        autoprior.denoise(noisy, 0.1, recipe=recipe, jobs=jobs)
        return torch.get_num_threads()

    monkeypatch.setattr(torch.autograd, "grad", compute_gradients_after_barrier)
    initial_state = get_torch_state()
    with ThreadPoolExecutor(2) as executor:
        thread_counts = set(executor.map(denoise_image, [1, 3]))
    assert thread_counts == {initial_state["thread count of a new thread"]}
    assert get_torch_state() == initial_state


def test_seeded_initialization_matches_manual_seed_without_using_global_rng():
    def draw_weights():
        layers = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.Linear(3, 4))
        return torch.nn.utils.parameters_to_vector(layers.parameters())

    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(7)
        expected = draw_weights()
    initial_state = torch.get_rng_state()
    with SeededInitialization(7):
        assert torch.equal(draw_weights(), expected)
        assert torch.equal(torch.get_rng_state(), initial_state)
        call_in_new_thread(draw_weights)  # Other threads still use the global generator.
    assert not torch.equal(torch.get_rng_state(), initial_state)


def test_concurrent_flow_loads_leave_global_rng_unchanged():
    path = Path(__file__).with_name("stored") / "flow-1.safetensors"
    initial_state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(autoprior.Flow.load, [path, path]))
    assert torch.equal(torch.get_rng_state(), initial_state)
