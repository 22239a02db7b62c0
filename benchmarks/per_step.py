"""Time per Adam step, compared with the reference decoder on its seven setups, on two cores."""

import math
import statistics
import time

import numpy as np
import torch
from common import compute_geometric_mean, time_call
from threadpoolctl import threadpool_limits

from autoprior.core import Hardware, Problem
from autoprior.operators import Identity
from autoprior.priors.networks import DeepDecoder

from reference_decoder import SETUPS, seconds_per_step

CORE_COUNT = 2
MATRIX_SIZE = 3000
LEARNING_RATE = 0.003


def measure_peak_flops():
    """Return the floating-point operations per second of a large float32 matrix product."""
    matrix = np.ones((MATRIX_SIZE, MATRIX_SIZE), np.float32)
    with threadpool_limits(CORE_COUNT):
        return 2 * MATRIX_SIZE**3 / min(time_call(np.matmul, matrix, matrix)[1] for _ in range(4))


def build_prior(setup):
    """Return the `DeepDecoder` of one of the reference decoder's setups."""
    sizes = setup._asdict()
    del sizes["shape"], sizes["outputs"]
    return DeepDecoder(**sizes, step_size=LEARNING_RATE)


def start_fit(setup, hardware):
    """Return a fit of the setup's decoder to a random target."""
    target = np.random.default_rng(0).random((*setup.shape, setup.outputs))
    problem = Problem(Identity(setup.shape, setup.outputs), target, bounds=(0, 1))
    return build_prior(setup).start(problem, 0, hardware)


def count_operations(setup):
    """Return the floating-point operations of one step's 1x1 convolutions.

    Each takes one matrix product forward and two backward, but the input needs no gradient.
    """
    prior = build_prior(setup)
    input_positions = prior.input_size ** len(setup.shape)
    *hidden_positions, output_positions = map(math.prod, prior.compute_block_shapes(setup.shape))
    block_terms = prior.channels**2 * (2 * input_positions + 3 * sum(hidden_positions))
    head_terms = prior.channels * setup.outputs * 3 * output_positions
    return 2 * (block_terms + head_terms)


def time_autoprior_step(setup):
    """Return the median seconds per step of the compiled decoder."""
    with threadpool_limits(1, "blas"):
        fit = start_fit(setup, Hardware(threads=CORE_COUNT))
        return statistics.median(time_call(fit.advance, 1)[1] for _ in range(60))


def main():
    """Print both times, the speedup and the fraction of peak throughput for each setup."""
    torch.set_num_threads(CORE_COUNT)
    peak_flops = measure_peak_flops()
    print(f"Peak matrix-product throughput: {peak_flops / 1e9:.0f} GFLOP/s")
    speedups = []
    peak_speedups = []
    for name, setup in SETUPS.items():
        timings = []
        for _ in range(3):
            time.sleep(0.2)  # The other implementation's threads spin for a while.
            timings.append((seconds_per_step(setup), time_autoprior_step(setup)))
        baseline_seconds, seconds = np.median(timings, 0)
        min_seconds = count_operations(setup) / peak_flops
        speedups.append(baseline_seconds / seconds)
        peak_speedups.append(baseline_seconds / min_seconds)
        print(
            f"{name:30}{1e3 * baseline_seconds:7.2f} ms {1e3 * seconds:6.2f} ms"
            f" {speedups[-1]:5.1f} times  {min_seconds / seconds:4.0%} of the peak,"
            f" at which it would be {peak_speedups[-1]:.1f} times"
        )
    print(
        f"Geometric mean: {compute_geometric_mean(speedups):.1f} times"
        f" ({compute_geometric_mean(peak_speedups):.1f} at the peak)"
    )


if __name__ == "__main__":
    main()
