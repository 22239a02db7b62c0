"""On a GPU: time per step against the reference decoder, and whole jobs against all CPU cores."""

import os
import tempfile
from functools import partial

import numpy as np
import torch
from common import compute_geometric_mean, compute_psnr, load_faces, load_image, time_call
from per_step import LEARNING_RATE, start_fit
from scans import load_undersampled_scan

import autoprior
from autoprior.core import Hardware

from reference_decoder import SETUPS, ReferenceDecoder

STEPS_PER_BATCH = 50


def time_step(take_step):
    """Return the median seconds per step of three batches, after one warm-up batch."""

    def run_batch():
        for _ in range(STEPS_PER_BATCH):
            take_step()
        torch.cuda.synchronize()

    run_batch()
    return np.median([time_call(run_batch)[1] for _ in range(3)]) / STEPS_PER_BATCH


def time_reference_step(setup):
    """Return the seconds per step of the reference decoder."""
    with torch.device("cuda"):
        network = ReferenceDecoder(setup)
        target = torch.rand(setup.outputs, *setup.shape)
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)

    def take_step():
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(network(), target).backward()
        optimizer.step()

    return time_step(take_step)


def build_recovery_job(task, size, prior=None, effort="quick"):
    """Return a function of the device that recovers a photo and returns its PSNR."""
    truth = load_image("butterfly.png", size)
    problem = autoprior.degrade(truth, task)

    def run_job(device):
        result = autoprior.solve(problem, prior=prior, effort=effort, device=device)
        return compute_psnr(result.x, truth)

    return run_job


def build_mri_job(prior):
    """Return a function of the device that reconstructs a scan and returns its PSNR."""
    scan, truth = load_undersampled_scan("head8", "mri:4")

    def run_job(device):
        x = autoprior.mri(scan, prior=prior, effort="quick", device=device)
        return compute_psnr(x / truth.max(), truth / truth.max())

    return run_job


def build_flow_jobs():
    """Return a job that trains a flow on each device, and a later one that denoises with it."""
    flows = {}
    truth = load_faces("test", 500) / 255
    problems = [autoprior.degrade(x, "noise:0.1", seed=seed) for seed, x in enumerate(truth)]

    def train_flow(device):
        flows[device] = autoprior.train_flow(load_faces("train"), effort="quick", device=device)
        return flows[device].history["bits"]

    def denoise_faces(device):
        results = autoprior.solve_many(problems, flow=flows[device], device=device)
        pairs = zip(results, truth, strict=True)
        return np.mean([compute_psnr(result.x, x) for result, x in pairs])

    return {"train-flow": train_flow, "500 faces with that flow": denoise_faces}


def print_step_times():
    """Print both decoders' times per step and the speedup, for each setup."""
    speedups = []
    for name, setup in SETUPS.items():
        baseline_seconds = time_reference_step(setup)
        seconds = time_step(partial(start_fit(setup, Hardware("cuda")).advance, 1))
        speedups.append(baseline_seconds / seconds)
        print(
            f"{name:30}{1e3 * baseline_seconds:7.2f} ms {1e3 * seconds:6.2f} ms"
            f" {speedups[-1]:5.1f} times"
        )
    print(f"Geometric mean: {compute_geometric_mean(speedups):.1f} times")


def print_job_times():
    """Print each job's seconds and score on the GPU, then on the CPU."""
    jobs = {
        "Half missing, default": build_recovery_job("random:0.5", 256, effort="normal"),
        "Compressive, default": build_recovery_job("compress:8000", 128, effort="normal"),
        "Half missing, deep-decoder": build_recovery_job("random:0.5", 256, "deep-decoder"),
        "Half missing, conv-decoder": build_recovery_job("random:0.5", 256, "conv-decoder"),
        "Half missing, dip": build_recovery_job("random:0.5", 256, "dip"),
        "MRI, conv-decoder": build_mri_job("conv-decoder"),
        **build_flow_jobs(),
    }
    for prior in ("patches", "deep-decoder", "conv-decoder"):  # Kernels compile on first use.
        build_recovery_job("random:0.5", 32, prior)("cpu")
    for name, job in jobs.items():
        runs = (time_call(job, device) for device in ("cuda", "cpu"))
        print(f"{name:30}", *(f"{seconds:6.1f} s {score:6.2f}" for score, seconds in runs))


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    with tempfile.TemporaryDirectory() as cache_directory:  # Each flow must be calibrated anew.
        os.environ["AUTOPRIOR_CACHE"] = cache_directory
        print_step_times()
        print_job_times()
