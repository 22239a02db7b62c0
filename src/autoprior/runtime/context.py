"""The state of one run: its settings, deadline, executor and journal."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib

from ..core import Deadline, compute_digest
from .blas import limit_blas_threads
from .cluster import connect_to_cluster
from .executor import Executor
from .journal import Journal
from .settings import Settings
from .signals import cancel_on_interrupt


class Runtime:
    """Holds what all stages of a run share. The time limit counts from its construction."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.deadline = Deadline(settings.time_limit)
        worker_count = settings.jobs or joblib.cpu_count()
        self.executor = Executor(worker_count, settings.device, self.deadline, settings.progress)
        self.journal = Journal(Path(settings.study)) if settings.study else None

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Acquire the run's resources: the Ctrl-C handler, BLAS limit, study and cluster."""
        with ExitStack() as stack:
            stack.enter_context(cancel_on_interrupt(self.deadline))
            stack.enter_context(limit_blas_threads())
            if self.journal:
                stack.enter_context(self.journal.open_locked())
            if address := self.settings.scheduler:
                self.executor.cluster = stack.enter_context(connect_to_cluster(address))
            stack.callback(self.deadline.cancel)  # Stops workers that an exception left running.
            yield

    def register_study_input(self, description: object, depends_on_schema: bool = False) -> None:
        """Record the next input of the study, by plain values and `StoredRecord`s.

        `depends_on_schema` is as for `Journal.register_input`.

        Raises
        ------
        InputError
            If an earlier run of the study had another input or other options at this position.
        """
        assert self.journal
        settings = self.settings
        fingerprint = compute_digest(settings.prior, settings.effort, settings.seed, description)
        self.journal.register_input(fingerprint, depends_on_schema)
