"""Dask clusters on the loopback interface."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import distributed
import numpy as np
import pytest
from samples import make_blobs, make_series

import autoprior
from autoprior.selection import ensemble_fit, evaluator

STORED = Path(__file__).with_name("stored")
SERIES_WITH_GAPS = np.where(np.arange(200) % 9 < 2, np.nan, make_series(200, kind="rough")[:, 0])
QUICK = {"effort": "quick", "prior": "smoothness,tv", "full_output": True}

# Starts a Dask process in which the package cannot be imported.
WITHOUT_PACKAGE = "import sys; sys.modules['autoprior'] = None; "
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def start_dask_process(role, *arguments, prefix=""):
    code = f"{prefix}from distributed.cli.dask_{role} import main; main()"
    command = [sys.executable, "-c", code, *LOOPBACK, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def start_worker(address, prefix=""):
    return start_dask_process("worker", address, "--nthreads", 1, "--no-nanny", prefix=prefix)


@pytest.fixture
def client(tmp_path_factory):
    """A client of a scheduler that lacks the package, and has no workers yet."""
    path = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    options = "--port", 0, "--scheduler-file", path
    with (
        start_dask_process("scheduler", *options, prefix=WITHOUT_PACKAGE),
        distributed.Client(scheduler_file=path, set_as_default=False, timeout=120) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    address = client.scheduler.address
    with start_worker(address) as first, start_worker(address) as second:
        client.wait_for_workers(2, timeout=120)
        yield address, [first, second]


def test_worker_without_package_gives_one_line_error(client, cli):
    np.save("in.npy", SERIES_WITH_GAPS)
    with start_worker(client.scheduler.address, WITHOUT_PACKAGE):
        message = cli("fill in.npy -o out.npy --scheduler", client.scheduler.address, fails=True)
    assert "install this version of autoprior on every worker" in message


def test_cluster_result_equals_local_result_after_worker_is_killed(cluster, cli, monkeypatch):
    address, workers = cluster
    np.save("a.npy", SERIES_WITH_GAPS)
    np.save("b.npy", SERIES_WITH_GAPS[::-1])
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(make_blobs(3, 24), (1, 2))), (1, 2))[
        :, None
    ]
    scan = {"sampled": np.abs(np.arange(24) - 12) % 8 < 5, "prior": "tv", "effort": "quick"}
    cli("fill a.npy b.npy -o here --effort quick")
    image, local = autoprior.mri(kspace, **scan), autoprior.fill(SERIES_WITH_GAPS, **QUICK)

    monkeypatch.setattr(evaluator, "advance_fit", None)  # No fit may run locally.
    monkeypatch.setattr(ensemble_fit, "advance_fit", None)
    cli("fill a.npy b.npy -o there --effort quick --scheduler", address)
    for name in ("a.npy", "b.npy"):
        assert np.array_equal(np.load(f"here/{name}"), np.load(f"there/{name}"))
    assert np.array_equal(autoprior.mri(kspace, scheduler=address, **scan), image)

    def kill_worker(label, done, total):
        if label == "Validating tv" and done == 2:
            workers[0].kill()

    remote = autoprior.fill(SERIES_WITH_GAPS, scheduler=address, progress=kill_worker, **QUICK)
    assert workers[0].wait(30) == -9
    assert np.array_equal(remote.x, local.x) and remote.trials == local.trials


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("distributed", "autoprior.fill([1, float('nan')], scheduler='tcp://127.0.0.1:1')"),
        ("sklearn", "import autoprior.interop.sklearn"),
    ],
)
def test_missing_extra_is_named(python, module, code):
    with pytest.raises(subprocess.CalledProcessError) as failed:
        python(f"import sys, autoprior; sys.modules[{module!r}] = None; {code}")
    assert f"'.[{module.replace('distributed', 'cluster')}]'" in failed.value.stderr
