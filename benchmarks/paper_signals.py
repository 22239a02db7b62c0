"""The default solver against the exact posterior mean, on the paper's Tables 5 and 6."""

from functools import partial

import numpy as np
from common import compute_psnr, load_or_measure
from scipy.linalg import matmul_toeplitz

import autoprior
from autoprior.simulation.signals import compute_covariance

SEEDS = range(300, 304)
RELATIVE_JITTER = 1e-12
"""Added to the diagonal, so that the covariance of noiseless measurements is invertible."""
PAPER_PSNR = {
    "rough": {"block:0.5": 22.94, "random:0.75": 28.07, "compress:100": 18.16, "noise:0.05": 29.72},
    "smooth": {
        "block:0.5": 49.06,
        "random:0.75": 65.03,
        "compress:100": 43.32,
        "noise:0.05": 40.77,
    },
}


def compute_posterior_mean(kernel, problem, truth):
    """Return the posterior mean, given the true kernel, noise level, mean and variance."""
    operator = problem.operator
    indices = np.flatnonzero(operator.measured)
    unit_vectors = (np.eye(1, problem.y.size, index).reshape(problem.y.shape) for index in indices)
    matrix = np.array([operator.adjoint(vector)[:, 0] for vector in unit_vectors])
    autocovariance = truth.var() * compute_covariance(kernel, np.arange(len(truth)))
    cross_covariance = matmul_toeplitz(autocovariance, matrix.T)
    y_covariance = cross_covariance[indices] if operator.pointwise else matrix @ cross_covariance
    noise_variance = problem.noise_std**2 + RELATIVE_JITTER * y_covariance[0, 0]
    y_covariance += noise_variance * np.eye(len(indices))
    centered_y = problem.y.ravel()[indices] - truth.mean() * matrix.sum(1)
    return truth.mean() + cross_covariance @ np.linalg.solve(y_covariance, centered_y)


def measure_psnrs(kernel, task):
    """Return the PSNRs of the default solver and of the posterior mean, for each seed."""
    psnrs = []
    for seed in SEEDS:
        truth = autoprior.gaussian_process(kernel, seed=seed)
        problem = autoprior.degrade(truth, task, seed=seed)
        estimate = autoprior.solve(autoprior.Problem(problem.operator, problem.y)).x
        posterior_mean = compute_posterior_mean(kernel, problem, truth)
        psnrs.append([compute_psnr(estimate, truth), compute_psnr(posterior_mean, truth)])
    return psnrs


def main():
    """Print the mean PSNRs for each kernel and task."""
    for kernel, tasks in PAPER_PSNR.items():
        for task, paper_psnr in tasks.items():
            measure = partial(measure_psnrs, kernel, task)
            psnr, posterior_psnr = np.mean(load_or_measure(f"signals {kernel} {task}", measure), 0)
            print(
                f"{kernel:7}{task:13} autoprior {psnr:6.2f}  posterior {posterior_psnr:6.2f}"
                f"  paper {paper_psnr}",
                flush=True,
            )


if __name__ == "__main__":
    main()
