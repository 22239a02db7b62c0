"""Time limits, and process-wide state under threads and forks."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import threadpoolctl
from samples import make_image

import autoprior
from autoprior.core import Deadline, check_deadline
from autoprior.core import deadline as deadline_module
from autoprior.noise import stabilization
from autoprior.operators import Downsample, Identity, Mask
from autoprior.runtime.blas import limit_blas_threads
from autoprior.selection.baseline import compute_fallback_estimate


def get_blas_thread_counts():
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    return {library["num_threads"] for library in libraries}


def test_blas_limit_lasts_until_the_last_overlapping_run_ends():
    first, second = limit_blas_threads(), limit_blas_threads()
    with threadpoolctl.threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}


def test_blas_limit_is_restored_when_the_last_run_is_on_another_thread():
    first, second = limit_blas_threads(), limit_blas_threads()
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other_thread:
        first.__enter__()
        other_thread.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        other_thread.submit(second.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {2}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_is_free_of_another_threads_blas_limit():
    has_started, may_finish = threading.Event(), threading.Event()

    def hold_limit():
        with limit_blas_threads():
            has_started.set()
            may_finish.wait()

    with threadpoolctl.threadpool_limits(2, "blas"):
        thread = threading.Thread(target=hold_limit)
        thread.start()
        has_started.wait()
        if not (child := os.fork()):
            os._exit(get_blas_thread_counts() != {2})
        may_finish.set()
        thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture
def clock(monkeypatch):
    """A one-element list that holds the deadline's current time."""
    now = [0.0]
    monkeypatch.setattr(deadline_module, "time", type("Clock", (), {"time": lambda: now[0]}))
    return now


def test_long_step_is_abandoned_at_the_deadline(clock):
    @dataclass(frozen=True)
    class Slow(autoprior.Prior):
        def start(self, problem, seed, hardware):
            return autoprior.Direct(self.compute_estimate)

        def compute_estimate(self):
            for _ in range(1000):
                clock[0] += 1
                check_deadline()

        name = "slow"
        enabled_by_default = False

    recipe = autoprior.Recipe((autoprior.Member(Slow()),))
    result = autoprior.fill([1, np.nan, 3], recipe=recipe, time_limit=10, full_output=True)
    assert clock[0] == 10
    assert result.stopped and result.x == pytest.approx([1, 2, 3])


def test_overdue_frames_are_copied_without_noise_estimation(clock, monkeypatch):
    def advance_clock(*_):
        clock[0] = 100

    frames = [make_image(20, 20) + index for index in range(3)]
    problems = [autoprior.Problem(Identity((20, 20)), frame) for frame in frames]
    prepare = stabilization.StabilizedProblem.from_problem
    prepared = []
    monkeypatch.setattr(
        stabilization.StabilizedProblem, "from_problem", lambda p: prepared.append(p) or prepare(p)
    )
    results = autoprior.solve_many(problems, time_limit=10, progress=advance_clock)
    assert prepared == [problems[1]]
    assert all(result.stopped for result in results)
    assert np.array_equal(results[2].x, frames[2][..., 0])


def test_overdue_fallback_is_the_nearest_measurement(clock):
    deadline = Deadline(1)
    deadline.start_stage(1)
    y = np.array([[1.0, 0, 0, 4]] * 2)
    masked = autoprior.Problem(Mask(y > 0), y)
    assert compute_fallback_estimate(masked, deadline)[0, 1, 0] > 1.5
    clock[0] = 10
    assert compute_fallback_estimate(masked, deadline)[0, :, 0].tolist() == [1, 1, 4, 4]
    downsampled = autoprior.Problem(Downsample((2, 3), 2), [[1.0, 2.0]])
    assert compute_fallback_estimate(downsampled, deadline)[..., 0].tolist() == [[1, 1, 2]] * 2
