"""Solves problems under a flow or a sparse prior, with a fixed weight or one that PANOM adapts."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..core import Deadline, Problem, ProblemKind, compute_digest
from ..core.arrays import Kind
from ..core.deadline import FIT_TIME_FRACTION, SEARCH_TIME_FRACTION
from ..core.weighted import WeightedPrior
from ..errors import FitError, InputError
from ..panom.adaptive_fit import Calibration
from ..panom.batch_fitter import BatchFitter, FitOutcome, FitRequest
from ..panom.calibration import compute_calibration
from ..panom.calibration_cache import get_cache_path, read_calibration, write_calibration
from ..panom.noise_estimation import attach_noise_model
from ..panom.simulation import Simulation
from ..panom.sparse_fit import ITERATIONS_PER_STEP, WeightedSparsePrior
from ..preprocessing.scaling import NormalizedProblem
from ..preprocessing.tiling import Tiling
from ..priors import parse_prior_names
from ..priors.flows.examples import ExampleSet
from ..priors.flows.flow import Flow
from ..priors.flows.prior import FlowPrior
from ..priors.flows.training_data import TrainingData
from ..priors.sparse import SparsePrior
from ..runtime.context import Runtime
from ..runtime.settings import Panom, Settings
from ..selection.baseline import compute_fallback_estimate
from ..selection.prior_schema import build_prior_record
from ..selection.recipe import Member, Recipe
from .result import Result

STEPS_BY_EFFORT = {"quick": 50, "normal": 100, "thorough": 300}
KIND_BY_NDIM: dict[int, Kind] = {1: "series", 2: "image"}
SPARSE_PATCH_SIZE = {1: 1024, 2: 64}
"""By number of axes: the size to which examples are cut for a sparse prior."""
MAX_SPARSE_PATCHES = 200


class PanomSolver:
    """Solves problems by the `flow`, `examples`, `prior` and `beta` of `runtime.settings`.

    Raises
    ------
    InputError
        If those settings conflict, or the flow cannot be loaded.
    """

    def __init__(self, runtime: Runtime) -> None:
        settings = runtime.settings
        self._runtime = runtime
        self._flow = _load_flow(settings)
        self._prior: WeightedPrior
        if self._flow and not settings.prior:
            self._prior = FlowPrior(self._flow)
        else:
            self._prior = WeightedSparsePrior(_build_sparse_prior(settings))
        if isinstance(settings.beta, Panom):
            self._panom = settings.beta
            self._fixed_weight = None
        else:
            self._panom = Panom(steps=STEPS_BY_EFFORT[settings.effort])
            self._fixed_weight = settings.beta
        self._examples_by_ndim: dict[int, ExampleSet] = {}
        self._calibrations: dict[Hashable, Calibration] = {}

    def compute_fingerprint(self, problem: Problem) -> str:
        """Return a digest of the prior, examples and weighting for `problem`. Studies store it."""
        prior_fingerprint = self._compute_prior_fingerprint(self._get_examples(problem))
        return compute_digest(prior_fingerprint, self._panom.stored_record, self._fixed_weight)

    def solve(self, problems: Sequence[Problem]) -> list[Result]:
        """Return the result of each problem. The tiles of all of them are fitted in batches.

        Raises
        ------
        InputError
            If a problem does not match the examples' axes, channels or range.
        FitError
            If a fit diverges.
        """
        deadline = self._runtime.deadline
        examples = self._get_examples(problems[0])
        fitter = BatchFitter(self._prior, examples, self._panom, self._runtime)
        for problem in problems:
            self._check_supported(problem)
        normalizations = [examples.normalize_problem(problem) for problem in problems]

        deadline.start_stage(SEARCH_TIME_FRACTION)
        normalizations = [
            replace(each, problem=attach_noise_model(each.problem, fitter))
            for each in normalizations
        ]
        requests = [
            FitRequest(
                examples.apply_noise_floor(each.problem), self._get_weighting(each.problem, fitter)
            )
            for each in normalizations
        ]

        deadline.start_stage(FIT_TIME_FRACTION)
        tilings = [self._build_tiling(each.problem) for each in normalizations]
        tile_requests = {
            (index, tile_index): replace(request, problem=request.problem.crop(window))
            for index, request in enumerate(requests)
            for tile_index, window in enumerate(tilings[index].windows)
        }
        outcomes = fitter.run_fits("Fitting", tile_requests)

        results = []
        for index, (problem, tiling) in enumerate(zip(problems, tilings, strict=True)):
            normalized = normalizations[index]
            tiles = [outcomes[index, tile_index] for tile_index in range(len(tiling.windows))]
            x = _join_tiles(tiles, tiling, normalized.problem, deadline)
            results.append(self._build_result(problem, normalized, requests[index], x, tiles))
        return results

    def _check_supported(self, problem: Problem) -> None:
        if not self._prior.supports(problem):
            raise InputError(
                "flows and PANOM are for series and images, not scans or volumes; got a"
                f" {problem.kind} problem of shape {problem.shape}"
            )

    def _get_examples(self, problem: Problem) -> ExampleSet:
        self._check_supported(problem)
        if self._flow:
            return self._flow.example_set
        ndim = problem.ndim
        if ndim not in self._examples_by_ndim:
            data = TrainingData.from_signals(
                self._runtime.settings.examples, KIND_BY_NDIM[ndim], SPARSE_PATCH_SIZE[ndim]
            )
            stride = 1 + len(data.patches) // MAX_SPARSE_PATCHES
            patches = data.patches[::stride]
            self._examples_by_ndim[ndim] = ExampleSet(patches, data.offset, data.scale)
        return self._examples_by_ndim[ndim]

    def _compute_prior_fingerprint(self, examples: ExampleSet) -> str:
        if isinstance(self._prior, WeightedSparsePrior):
            return compute_digest(build_prior_record(self._prior.prior), examples.signals)
        assert self._flow
        return self._flow.fingerprint

    def _build_tiling(self, problem: Problem) -> Tiling:
        if isinstance(self._prior, FlowPrior):
            return self._prior.build_tiling(problem)
        return Tiling.from_problem(problem)

    def _get_weighting(self, problem: Problem, fitter: BatchFitter) -> float | Calibration:
        if self._fixed_weight is not None:
            return self._fixed_weight
        simulation = Simulation.from_problem(problem, fitter.examples.signals.shape[1:-1])
        key = simulation.calibration_key
        if key not in self._calibrations:
            self._calibrations[key] = self._load_or_calibrate(fitter, simulation)
        return self._calibrations[key]

    def _load_or_calibrate(self, fitter: BatchFitter, simulation: Simulation) -> Calibration:
        prior_fingerprint = self._compute_prior_fingerprint(fitter.examples)
        path = get_cache_path(prior_fingerprint, simulation.fingerprint, self._panom)
        calibration = read_calibration(path)
        if calibration is None:
            calibration = compute_calibration(fitter, simulation)
            if not self._runtime.deadline.has_stopped_work:
                write_calibration(path, calibration)
        return calibration

    def _build_result(
        self,
        problem: Problem,
        normalized: NormalizedProblem,
        request: FitRequest,
        x: ndarray,
        tiles: Sequence[FitOutcome],
    ) -> Result:
        """Return the result for the normalized estimate `x`, in the units of `problem`."""
        length = min(len(tile.trajectory) for tile in tiles)
        trajectory = np.transpose([tile.trajectory[:length] for tile in tiles])
        beta = float(np.median(trajectory[-1]))
        members = []
        if isinstance(self._prior, WeightedSparsePrior) and beta:
            prior = replace(self._prior.prior, weight=beta)
            members.append(Member(prior, ITERATIONS_PER_STEP * self._panom.steps))
        noise_models = []
        if problem.is_denoising and normalized.problem.noise is not None:
            noise_models.append(
                normalized.restore_noise(normalized.problem.noise, problem.operator)
            )
        is_stopped = self._runtime.deadline.has_stopped_work
        return Result(
            problem.enforce_constraints(normalized.restore(x)),
            Recipe(tuple(members)),
            expected_error=None if is_stopped else _estimate_error(tiles, request, normalized),
            noise=tuple(noise_models),
            beta=beta,
            trajectory=trajectory if self._fixed_weight is None else None,
        )


def _load_flow(settings: Settings) -> Flow | None:
    flow = settings.flow
    if flow is not None and settings.examples is not None:
        raise InputError("a flow has its own examples: give a flow or examples, not both")
    if isinstance(flow, Flow | None):
        return flow
    if not isinstance(flow, str | PathLike):
        raise InputError(f"flow must be a Flow or a path, got {type(flow).__name__}")
    return Flow.load(Path(flow))


def _build_sparse_prior(settings: Settings) -> SparsePrior:
    prior_classes = parse_prior_names(settings.prior) if settings.prior else []
    if len(prior_classes) != 1 or not issubclass(prior_classes[0], SparsePrior):
        raise InputError(
            f"with a flow or examples, prior must be one of tv and wavelet, got {settings.prior!r}"
        )
    return prior_classes[0]()


def _join_tiles(
    tiles: Sequence[FitOutcome], tiling: Tiling, problem: Problem, deadline: Deadline
) -> ndarray:
    """Blend the tiles. An incomplete fit may have hardly begun, so the fallback replaces it."""
    estimates = [tile.x for tile in tiles]
    if not all(tile.is_complete for tile in tiles):
        fallback = compute_fallback_estimate(problem, deadline)
        for index, window in enumerate(tiling.windows):
            if not tiles[index].is_complete:
                estimates[index] = fallback[window]
    x = np.zeros(problem.operator.signal_shape)
    is_covered = tiling.join(([estimate] for estimate in estimates), x)
    if not np.isfinite(x).all():
        raise FitError("the fit diverged: its estimate is not finite")
    return np.where(is_covered, x, problem.y) if problem.kind is ProblemKind.IMPUTATION else x


def _estimate_error(
    tiles: Sequence[FitOutcome], request: FitRequest, normalized: NormalizedProblem
) -> float | None:
    """Return the RMS error that the examples had at the same prior norms, in original units."""
    if not isinstance(request.weighting, Calibration):
        return None
    error = request.weighting.predict_relative_error([tile.prior_norm for tile in tiles])
    if error is None:
        return None
    rms_scale = float(np.sqrt(np.mean(normalized.scale**2)))
    return request.problem.noise_std * error * rms_scale
