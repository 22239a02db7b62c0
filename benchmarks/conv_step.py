"""Time per Adam step, compared with deepinv's ConvDecoder of the same size, both on two cores.

It requires deepinv.
"""

import statistics
from typing import NamedTuple

import deepinv
import numpy as np
import torch
from common import compute_geometric_mean, time_call
from threadpoolctl import threadpool_limits

from autoprior.core import Hardware, Problem
from autoprior.operators import Identity
from autoprior.priors.networks import ConvDecoder

CORE_COUNT = 2


class Setup(NamedTuple):
    """The size of a network and of its output."""

    shape: tuple[int, int]
    output_count: int
    channels: int
    layers: int


SETUPS = [
    Setup(shape=(96, 96), output_count=32, channels=64, layers=6),
    Setup(shape=(230, 180), output_count=16, channels=64, layers=8),
    Setup(shape=(256, 256), output_count=16, channels=128, layers=8),
    Setup(shape=(256, 256), output_count=3, channels=256, layers=7),  # deepinv's default
    Setup(shape=(640, 368), output_count=30, channels=64, layers=8),
]


def time_step(take_step):
    """Return the median seconds of three calls, after one warm-up call."""
    take_step()
    return statistics.median(time_call(take_step)[1] for _ in range(3))


def time_deepinv_step(setup):
    """Return the seconds per step of deepinv's ConvDecoder."""
    output_shape = (setup.output_count, *setup.shape)
    network = deepinv.models.ConvDecoder(output_shape, (4, 4), setup.layers, setup.channels)
    latent = torch.rand(1, setup.channels, 4, 4)
    target = torch.rand(1, *output_shape)
    optimizer = torch.optim.Adam(network.parameters())

    def take_step():
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(network(latent), target).backward()
        optimizer.step()

    return time_step(take_step)


def time_autoprior_step(setup):
    """Return the seconds per step of the compiled ConvDecoder."""
    target = np.random.default_rng(0).random((*setup.shape, setup.output_count))
    problem = Problem(Identity(setup.shape, setup.output_count), target)
    prior = ConvDecoder(channels=setup.channels, layers=setup.layers, output="linear")
    with threadpool_limits(1, "blas"):
        fit = prior.start(problem, 0, Hardware(threads=CORE_COUNT))
        return time_step(lambda: fit.advance(1))


def main():
    """Print both times and the speedup for each setup."""
    torch.set_num_threads(CORE_COUNT)
    speedups = []
    for setup in SETUPS:
        timings = [(time_deepinv_step(setup), time_autoprior_step(setup)) for _ in range(2)]
        baseline_seconds, seconds = np.median(timings, 0)
        speedups.append(baseline_seconds / seconds)
        print(
            f"{tuple(setup)!s:30}{1e3 * baseline_seconds:7.0f} ms {1e3 * seconds:6.0f} ms"
            f" {speedups[-1]:5.1f} times"
        )
    print(f"Geometric mean: {compute_geometric_mean(speedups):.1f} times")


if __name__ == "__main__":
    main()
