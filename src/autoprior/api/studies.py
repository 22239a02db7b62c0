"""The analyses of `autoprior.study`.

Each tunes on the first `train` examples, and scores on the others under new degradations. The peak
of PSNR is the range of all the examples.
"""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from ..core import Prior, Problem, compute_digest, derive_seed
from ..core.arguments import check_type, validate_integer, validate_path
from ..core.arrays import Kind, build_layouts
from ..errors import FitError, InputError
from ..io.tables.conversion import export_frame
from ..metrics import compute_psnr
from ..pipeline.result import Result
from ..priors import get_prior_class
from ..runtime.atomic_write import write_atomically
from ..runtime.settings import Options, SearchOptions, Settings
from ..selection.recipe import Recipe
from ..simulation.tasks import Task
from .degradation import degrade
from .solving import solve_many
from .tuning import tune

DEFAULT = "default"
"""The method that uses no examples, and selects a recipe on each signal's own measurements."""
Method = str | Recipe
"""Names of priors to tune, `DEFAULT`, or a recipe to apply as it is."""
COMPARED_PRIORS = ("deep-decoder", "tv", "wavelet")
DEFAULT_TRAIN_COUNT = 3
SWEEP_FACTORS = (0.25, 0.5, 2, 4)
MIN_RUN_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Study:
    """The outcome of an analysis.

    Attributes
    ----------
    kind : {"compare", "transfer", "sweep"}
    table : pandas.DataFrame
        A row for each configuration, with the mean `psnr` in dB, its `standard_error`, the `count`
        of test examples and the score of `each`.
    recipes : mapping
        The tuned recipes, by task or by "task, method".
    stopped : bool
        Whether the time limit cut some run short.
    """

    kind: str
    table: pd.DataFrame
    recipes: Mapping[str, Recipe]
    stopped: bool = False

    def to_csv(self) -> str:
        """Return `table`, without the scores of each example, as CSV text."""
        return export_frame(self.table.drop(columns="each").round(4), Path("study.csv")).decode()

    def report(self, path: str | Path) -> None:
        """Write a self-contained HTML report to `path`."""
        from ..reporting.studies import build_study_page  # Matplotlib is slow to import.

        write_atomically(
            {validate_path("path", path): build_study_page(self).render_html().encode()}
        )

    def _repr_html_(self) -> str:
        from ..reporting.studies import build_study_page  # Matplotlib is slow to import.

        return build_study_page(self).render_fragment()


class _Experiment:
    """Tunes and scores recipes on a split of the examples.

    Attributes
    ----------
    remaining_run_count : int
        The runs still to come, which divide the remaining time equally.
    recipes : dict
        The recipes tuned so far, by label.
    """

    def __init__(
        self,
        examples: Any,
        tasks: Sequence[str],
        train_count: int | None,
        kind: Kind | None,
        options: SearchOptions,
    ) -> None:
        self._settings = Settings(**options)
        self._options = options
        signals = [layout.get_finite_values() for layout in build_layouts(examples, kind)]
        self._kind: Kind = "image" if signals[0].ndim == 3 else "series"
        if train_count is None:
            train_count = min(DEFAULT_TRAIN_COUNT, len(signals) // 2)
        if not 0 <= validate_integer("train", train_count) < len(signals):
            raise InputError(
                f"tuning on {train_count} of {len(signals)} examples leaves none to test"
            )
        self._train_signals = signals[:train_count]
        self._test_signals = signals[train_count:]
        if not tasks or any(Task.parse(task).is_mri for task in tasks):
            raise InputError("a study needs at least one task, for series or images")
        for task in tasks:  # An impossible task is refused before any fit.
            self.build_test_problems(task)
        self._peak = float(max(map(np.max, signals))) - float(min(map(np.min, signals))) or 1.0
        self._end_time = time.monotonic() + (self._settings.time_limit or math.inf)
        self._has_stopped = False
        self.remaining_run_count = 1
        self.recipes: dict[str, Recipe] = {}

    def build_test_problems(self, task: str) -> list[Problem]:
        return [
            degrade(x, task, seed=derive_seed(self._settings.seed, "test", index), kind=self._kind)
            for index, x in enumerate(self._test_signals)
        ]

    def tune_recipe(self, label: str, task: str, prior: Any) -> Recipe:
        if not self._train_signals:
            raise InputError("a study that tunes needs two or more examples")
        options = self._start_run("tune", task, prior) | {"prior": prior}
        tuning = tune(self._train_signals, task, kind=self._kind, full_output=True, **options)
        self._finish_run(tuning.stopped)
        self.recipes[label] = tuning.recipe
        return tuning.recipe

    def score_recipe(self, task: str, recipe: Recipe | None) -> dict[str, Any]:
        options = self._start_run("test", task, recipe.to_json() if recipe else None)
        try:
            results = solve_many(self.build_test_problems(task), recipe, alike=False, **options)
        except FitError:
            return {"psnr": math.nan, "standard_error": math.nan, "count": 0, "each": ()}
        self._finish_run(results[-1].stopped)
        scores = pd.Series(
            compute_psnr(result.x.reshape(truth.shape), truth, self._peak)
            for result, truth in zip(results, self._test_signals, strict=True)
        )
        return {
            "psnr": scores.mean(),
            "standard_error": scores.sem(),
            "count": len(scores),
            "each": tuple(scores),
        }

    def build_study(self, kind: str, table: pd.DataFrame) -> Study:
        return Study(kind, table, self.recipes, self._has_stopped)

    def _start_run(self, *run_key: object) -> dict[str, Any]:
        """Return a run's options, with its time limit and its subdirectory of the study."""
        options: dict[str, Any] = {**self._options, "prior": None}
        if self._settings.time_limit:
            seconds = (self._end_time - time.monotonic()) / max(self.remaining_run_count, 1)
            options["time_limit"] = max(seconds, MIN_RUN_SECONDS)
        if self._settings.study:
            options["study"] = Path(self._settings.study) / compute_digest(*run_key)[:12]
        self.remaining_run_count -= 1
        return options

    def _finish_run(self, has_stopped: bool) -> None:
        if has_stopped and not self._settings.time_limit:
            raise KeyboardInterrupt  # Ctrl-C ended the run, and a partial table would mislead.
        self._has_stopped |= has_stopped


def split_names(names: str | Sequence[str]) -> list[str]:
    """Return the distinct lower-case names in a sequence or a comma-separated string."""
    listed = names.split(",") if isinstance(names, str) else names
    if not isinstance(listed, Collection) or not all(isinstance(name, str) for name in listed):
        raise InputError(f"expected a string or a sequence of strings, got {names!r}")
    return list(dict.fromkeys(name.strip().lower() for name in listed))


def compare(
    examples: Any,
    tasks: str | Sequence[str],
    methods: str | Sequence[str] | Mapping[str, Method] | None = None,
    *,
    train: int | None = None,
    kind: Kind | None = None,
    **options: Unpack[SearchOptions],
) -> Study:
    """Score several methods on each task, as in the paper's Tables 5 to 9.

    Parameters
    ----------
    examples : sequence of array_like, or array_like
        Clean series or images. An array's first axis indexes its examples.
    tasks : str or sequence of str
        Degradations, as for `degrade`.
    methods : str, sequence of str, or mapping, optional
        Priors to tune, or "default". A mapping gives each a label, and may hold a `Recipe`.
        By default, "default" and each name in the option `prior`, or else deep-decoder, tv and
        wavelet.
    train : int, optional
        Tune on this many examples. By default 3, or at most half.
    kind : {"series", "image"}, optional
        What a matrix is. By default its shape decides.
    **options
        As for `tune`.

    Returns
    -------
    Study
        With a row for each `task` and `method`.

    Raises
    ------
    InputError
        If a task or prior is invalid, or no example is left to test on.
    """
    if methods is None:
        methods = [*split_names(options.get("prior") or COMPARED_PRIORS), DEFAULT]
    if not isinstance(methods, Mapping):
        methods = {name: name for name in split_names(methods)}
    if not methods:
        raise InputError("methods must not be empty")
    for label, method in methods.items():
        if not isinstance(method, str | Recipe):
            raise InputError(
                f"methods[{label!r}] must be a prior's name or a Recipe, got {method!r}"
            )
    priors = {label: m for label, m in methods.items() if isinstance(m, str) and m != DEFAULT}
    for names in priors.values():
        for name in split_names(names):
            get_prior_class(name)
    tasks = split_names(tasks)
    experiment = _Experiment(examples, tasks, train, kind, options)
    experiment.remaining_run_count = len(tasks) * (len(methods) + len(priors))
    rows = []
    for task in tasks:
        for label, method in methods.items():
            recipe = method if isinstance(method, Recipe) else None
            if label in priors:
                recipe = experiment.tune_recipe(f"{task}, {label}", task, method)
            rows.append({"task": task, "method": label, **experiment.score_recipe(task, recipe)})
    return experiment.build_study("compare", pd.DataFrame(rows))


def transfer(
    examples: Any,
    tasks: str | Sequence[str],
    *,
    train: int | None = None,
    kind: Kind | None = None,
    **options: Unpack[SearchOptions],
) -> Study:
    """Test each task's recipe on every task, as in the paper's Tables 1 to 4.

    Parameters
    ----------
    examples, tasks, train, kind, **options
        As for `compare`. The option `prior` is "deep-decoder" by default.

    Returns
    -------
    Study
        With a row for each `task` and the task that the recipe was `tuned_for`.

    Raises
    ------
    InputError
        As for `compare`.
    """
    tasks = split_names(tasks)
    prior = options.get("prior") or "deep-decoder"
    experiment = _Experiment(examples, tasks, train, kind, options)
    experiment.remaining_run_count = len(tasks) * (len(tasks) + 1)
    recipes = {task: experiment.tune_recipe(task, task, prior) for task in tasks}
    rows = [
        {"task": task, "tuned_for": source_task, **experiment.score_recipe(task, recipe)}
        for task in tasks
        for source_task, recipe in recipes.items()
    ]
    return experiment.build_study("transfer", pd.DataFrame(rows))


def sweep(
    examples: Any,
    task: str,
    recipe: Recipe | str | Path | None = None,
    values: Mapping[str, Sequence[Any]] | None = None,
    *,
    train: int | None = None,
    kind: Kind | None = None,
    **options: Unpack[SearchOptions],
) -> Study:
    """Vary one hyperparameter at a time, as in the paper's Figure 3.

    Parameters
    ----------
    examples, task, train, kind, **options
        As for `transfer`, with one task.
    recipe : Recipe, str or Path, optional
        Its member of most weight is varied. By default one is tuned.
    values : mapping, optional
        The values of each hyperparameter. By default, all categories of a categorical one, and
        the valid values from a quarter to four times a numeric one.

    Returns
    -------
    Study
        With a row for each `hyperparameter` and `value`, sorted by `effect`, the range of that
        hyperparameter's scores in dB.

    Raises
    ------
    InputError
        As for `compare`, and if `values` names a setting or value that the prior does not have.
    """
    experiment = _Experiment(
        examples, [task], 0 if recipe and train is None else train, kind, options
    )
    experiment.remaining_run_count = 3  # Tuning gets a third of the time.
    if isinstance(recipe, str | Path):
        recipe = Recipe.load(recipe)
    recipe = recipe or experiment.tune_recipe(task, task, options.get("prior") or "deep-decoder")
    check_type("recipe", recipe, Recipe)
    member = replace(max(recipe.members, key=lambda each: np.mean(each.weight)), weight=(1.0,))
    prior = member.prior
    experiment.recipes[task] = Recipe((member,))
    values = values or _list_sweep_values(prior, experiment.build_test_problems(task)[0])
    check_type("values", values, Mapping)
    for name, setting_values in values.items():
        check_type(f"values[{name!r}]", setting_values, Collection)
    if not values or not set(values) <= {field.name for field in fields(prior)}:
        raise InputError(f"{prior.name} has no such hyperparameters to vary: {[*values]}")

    variants = {(n, value): replace(prior, **{n: value}) for n in values for value in values[n]}
    distinct_variants = list(dict.fromkeys(variants.values()))
    experiment.remaining_run_count = len(distinct_variants)
    scores = {
        variant: experiment.score_recipe(task, Recipe((replace(member, prior=variant),)))
        for variant in distinct_variants
    }
    table = pd.DataFrame(
        {"hyperparameter": name, "value": value, "chosen": variant == prior, **scores[variant]}
        for (name, value), variant in variants.items()
    )
    table["value"] = pd.Series([value for _, value in variants], dtype=object)
    psnr_groups = table.groupby("hyperparameter")["psnr"]
    table["effect"] = psnr_groups.transform("max") - psnr_groups.transform("min")
    table = table.sort_values("effect", ascending=False, kind="stable", ignore_index=True)
    return experiment.build_study("sweep", table)


def _list_sweep_values(prior: Prior, problem: Problem) -> dict[str, list[Any]]:
    sweep_values = {}
    for name, axis in prior.space(problem).items():
        current = getattr(prior, name)
        values = axis.values
        if axis.resolution and current:
            scaled = [current * factor for factor in SWEEP_FACTORS]
            if type(current) is int:
                scaled = [round(value) for value in scaled]
            values = [min(max(value, axis.lowest), axis.highest) for value in scaled]
        sweep_values[name] = sorted({current, *values})
    return sweep_values


def grid_search(
    problems: Sequence[Problem], truths: Any, betas: Sequence[float], **options: Unpack[Options]
) -> list[Result]:
    """Select each problem's fixed weight with knowledge of the truth, as a baseline for PANOM.

    Parameters
    ----------
    problems : sequence of Problem
    truths : sequence of array_like
        The true signal of each problem.
    betas : sequence of float
        The weights to try.
    **options
        As for `solve`, with a `flow` or `examples`.

    Returns
    -------
    list of Result
        For each problem, the result that is nearest to its truth.

    Raises
    ------
    InputError
        If `betas` is empty, or `truths` and `problems` differ in length.
    """
    if len(problems) != len(truths):
        raise InputError(f"truths must have {len(problems)} items, got {len(truths)}")
    if not len(betas):
        raise InputError("betas must not be empty")
    best: dict[int, tuple[float, Result]] = {}
    for beta in betas:
        results = solve_many(problems, **(options | Options(beta=beta)))
        for index, (result, truth) in enumerate(zip(results, truths, strict=True)):
            error = float(np.linalg.norm(result.x.ravel() - np.ravel(truth)))
            if index not in best or error < best[index][0]:
                best[index] = error, result
    return [result for _, result in best.values()]
