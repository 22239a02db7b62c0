"""The overhead of a Dask cluster per trial, with two worker processes on this machine."""

import logging
from functools import partial

import distributed
import numpy as np
from common import time_call

import autoprior
from autoprior.runtime.context import Runtime
from autoprior.runtime.settings import Settings

TASK_COUNT = 400
PAYLOAD_BYTES = (10**3, 10**5, 10**6, 4 * 10**6)


def _return_payload(payload, hardware):
    return payload


def time_empty_task(byte_count, scheduler=None):
    """Return the milliseconds per task that only sends `byte_count` bytes to a worker and back."""
    task = partial(_return_payload, np.ones(byte_count // 8))
    tasks = dict.fromkeys(range(TASK_COUNT), task)
    runtime = Runtime(Settings(scheduler=scheduler))
    with runtime.activate():
        _, seconds = time_call(lambda: sum(1 for _ in runtime.executor.map("", tasks)))
    return 1e3 * seconds / TASK_COUNT


def compare_with_threads(scheduler):
    """Print the times of empty tasks and of one tuning run, on the cluster and on local threads."""
    examples = [autoprior.gaussian_process("rough", seed=seed) for seed in range(3)]
    tune = partial(autoprior.tune, examples, "random:0.75", prior="deep-decoder", effort="quick")
    for address in (scheduler, None):
        tune(time_limit=8, scheduler=address)  # Loads the kernels.
    for byte_count in PAYLOAD_BYTES:
        cluster_ms = time_empty_task(byte_count, scheduler)
        local_ms = time_empty_task(byte_count)
        print(f"{byte_count:9,} bytes: {cluster_ms:.1f} ms, {local_ms:.2f} local")
    cluster_recipe, cluster_seconds = time_call(tune, scheduler=scheduler)
    local_recipe, local_seconds = time_call(tune)
    print(
        f"Quick tuning: {cluster_seconds:.1f} s, {local_seconds:.1f} s local;"
        f" recipes are equal: {cluster_recipe == local_recipe}"
    )


if __name__ == "__main__":
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
    ) as cluster:
        compare_with_threads(cluster.scheduler_address)
