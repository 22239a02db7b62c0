"""Runs tasks on a Dask cluster. Each task carries all the data that it needs."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from ..core import Deadline
from ..errors import FitError, InputError, require_extra

PENDING_TASKS_PER_THREAD = 8
"""It bounds the data that is submitted but not yet collected."""
MIN_THREAD_COUNT = 8
"""The size that is assumed for a cluster whose workers are still starting."""
CONNECT_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.5


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Cluster]:
    """Connect to the Dask scheduler at `address`.

    Raises
    ------
    InputError
        If Dask is not installed, or the scheduler does not answer.
    """
    with require_extra("cluster"):
        import distributed
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            logging.getLogger(__name__).warning("Waiting for the cluster's first worker")
        yield Cluster(client)


class Cluster:
    """Submits calls through a `distributed.Client`, which repeats those of a worker that dies."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def map[T](self, calls: Sequence[Callable[[], T]], deadline: Deadline) -> Iterator[T]:
        """Yield each call's result, in order.

        Once `deadline` has expired, the calls run locally, where they return at once.

        Raises
        ------
        FitError
            If a worker cannot import the package, or the workers or the connection are lost.
        """
        thread_count = max(sum(self._client.nthreads().values()), MIN_THREAD_COUNT)
        submissions = ((call, self._submit(call, deadline)) for call in calls)
        pending = deque(islice(submissions, PENDING_TASKS_PER_THREAD * thread_count))
        while pending:
            call, future = pending.popleft()
            result = _wait_for_result(call, future, deadline)
            pending.extend(islice(submissions, 1))
            yield result

    def _submit(self, call: Callable[[], object], deadline: Deadline) -> Any:
        import cloudpickle

        # A local function is pickled by value, so the scheduler needs no autoprior to read the
        # task, and a worker that lacks it fails inside the task, where the client learns of it.
        def run_pickled_call(payload: bytes) -> object:
            import pickle

            try:
                from threadpoolctl import threadpool_limits

                unpickled_call = pickle.loads(payload)
            except AttributeError as error:
                raise ImportError(str(error)) from None
            threadpool_limits(1, "blas")  # As in a local run, so that the last digits agree.
            return unpickled_call()

        if deadline.is_expired():
            return None
        # As bytes, so that Dask neither traverses nor hashes the arguments.
        return self._client.submit(run_pickled_call, cloudpickle.dumps(call), pure=False)


def _wait_for_result[T](call: Callable[[], T], future: Any, deadline: Deadline) -> T:
    import distributed

    while future and (future.done() or not deadline.is_expired()):
        try:
            result = future.result(POLL_INTERVAL_SECONDS)
        except distributed.TimeoutError:
            continue
        except ImportError as error:
            raise FitError(
                f"a Dask worker cannot load the task ({error}); install this version of autoprior"
                " on every worker"
            ) from None
        except distributed.KilledWorker:
            raise FitError("one fit killed several Dask workers; check their memory") from None
        except distributed.CancelledError:
            raise FitError("the connection to the Dask scheduler was lost") from None
        # A worker's copy of the deadline may have cut the task short, so update this one too.
        deadline.is_expired()
        return result
    return call()
