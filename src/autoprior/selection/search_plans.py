"""The search plan of each prior: its candidates and step counts for a problem and an effort."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from ..core import Effort, Prior, Problem, ProblemKind
from ..priors.denoiser import DenoiserPrior
from ..priors.learned import Learned
from ..priors.networks import DeepDecoder, DeepImagePrior
from ..priors.patches import Patches
from ..priors.registry import check_prior_definition
from ..priors.series import (
    Autoregression,
    Calendar,
    Components,
    GaussianProcess,
    Relations,
    Spectra,
)
from ..priors.smoothness import Smoothness
from ..priors.sparse import SparsePrior
from ..search import Axis, Plan, Space, compute_rungs
from .default_candidates import (
    PATCH_CANDIDATES,
    SPARSE_STEPS,
    is_short_series,
    select_prior_classes,
)
from .denoising_budget import SMALL_IMAGE_PASSES

MIN_LARGE_TABLE_CELLS = 60_000
"""A table of this size gets one `autoregression`, besides the one inside `relations`."""


def build_search_plans(
    prior_names: str | Sequence[str] | None,
    problem: Problem,
    effort: Effort,
    *,
    on_examples: bool = False,
) -> list[Plan]:
    """Build one search plan for each prior that `select_prior_classes` returns.

    Parameters
    ----------
    prior_names : str, sequence of str or None
        The priors to search, as a list or separated by commas. None selects the default priors.
    problem : Problem
        The problem, or a representative tile of it.
    effort : {"quick", "normal", "thorough"}
        Scales the number of candidates and steps.
    on_examples : bool, default False
        Whether candidates are scored on clean examples. The recipe then serves many signals, so
        the networks get a longer search.

    Raises
    ------
    InputError
        If a name is invalid, or a named prior does not support `problem`.
    """
    return [
        _build_plan(prior_class, problem, effort, on_examples)
        for prior_class in select_prior_classes(prior_names, problem, effort)
    ]


def _build_plan(
    prior_class: type[Prior], problem: Problem, effort: Effort, on_examples: bool
) -> Plan:
    builders = PLAN_BUILDERS | EXAMPLE_PLAN_BUILDERS if on_examples else PLAN_BUILDERS
    base_class = next(base for base in prior_class.__mro__ if base in builders)
    return builders[base_class](prior_class, problem, effort)


def _build_grid(prior_class: type[Prior], problem: Problem, **settings: Any) -> list[Prior]:
    space = prior_class.space(problem)
    check_prior_definition(prior_class, space)
    return space.grid(prior_class(**settings))


def _build_grid_plan(cls: type[Prior], problem: Problem, effort: Effort) -> Plan:
    return Plan(_build_grid(cls, problem))


def _build_denoiser_plan(cls: type[DenoiserPrior], problem: Problem, effort: Effort) -> Plan:
    return Plan(_build_grid(cls, problem), schedule=attrgetter("rounds"))


def _build_smoothness_plan(cls: type[Smoothness], problem: Problem, effort: Effort) -> Plan:
    baseline = cls.get_baseline(problem)
    is_inpainting = problem.kind == ProblemKind.IMPUTATION and problem.ndim > 1
    if problem.kind == ProblemKind.KSPACE or (is_inpainting and effort == "quick"):
        return Plan([baseline])
    if is_inpainting and effort == "normal":  # Without tension, degree 2 overshoots in large holes.
        return Plan([baseline, cls(degree=2, tension=0.3), cls(degree=1)], finalists=3)
    return Plan(_build_grid(cls, problem), finalists=3)


def _build_sparse_plan(cls: type[Prior], problem: Problem, effort: Effort) -> Plan:
    steps = SPARSE_STEPS[problem.kind][effort]
    is_fine_tuned = effort == "thorough" or (
        effort == "normal" and problem.kind != ProblemKind.KSPACE
    )
    return Plan(
        _build_grid(cls, problem),
        rungs=(steps // 3, steps),
        space=cls.space(problem),
        rounds=1 if is_fine_tuned else 0,
        # Information propagates by one sample per step, and steps on a series are cheap.
        max_steps=5 * steps if problem.ndim == 1 else steps,
    )


def _build_gaussian_process_plan(cls: type[Prior], problem: Problem, effort: Effort) -> Plan:
    return Plan(_build_grid(cls, problem) if effort == "thorough" else [cls()])


def _build_spectra_plan(cls: type[Spectra], problem: Problem, effort: Effort) -> Plan:
    space = cls.space(problem)
    base = cls() if problem.kind == ProblemKind.DENOISING else cls(memory=1.0, rounds=24)
    if problem.kind != ProblemKind.DENOISING and effort != "thorough":
        windows = space["window"].values
        space = Space(window=Axis(windows[::2] if effort == "quick" else windows))
    return Plan(space.grid(base), schedule=attrgetter("rounds"), finalists=4)


def _build_components_plan(cls: type[Prior], problem: Problem, effort: Effort) -> Plan:
    grid = _build_grid(cls, problem)
    return Plan(grid[:1] if effort == "quick" else grid, finalists=2)


def _build_calendar_plan(cls: type[Calendar], problem: Problem, effort: Effort) -> Plan:
    return Plan(_build_grid(cls, problem) if effort == "thorough" else [cls()], finalists=4)


def _build_autoregression_plan(cls: type[Autoregression], problem: Problem, effort: Effort) -> Plan:
    long_memory = cls(memory=True, weekly=True, warp=False, rotate=True)
    transformed = cls(memory=False, weekly=True, warp=True)
    daily = cls(memory=True, weekly=False, warp=False)
    candidates: Sequence[Prior]
    if effort == "thorough":
        candidates = _build_grid(cls, problem, rounds=6)
    elif is_short_series(problem) and effort == "quick":
        candidates = [replace(daily, rounds=3)]
    elif is_short_series(problem):
        candidates = [transformed, daily, long_memory]
    elif effort == "quick" or problem.channels == 1 or problem.y.size >= MIN_LARGE_TABLE_CELLS:
        candidates = [long_memory]
    else:
        candidates = [transformed, long_memory]
    return Plan(candidates, finalists=5)


def _build_relations_plan(cls: type[Relations], problem: Problem, effort: Effort) -> Plan:
    candidates: list[Prior] = [cls(memory=False, warp=True)]
    if effort == "thorough":
        candidates = _build_grid(cls, problem)
    elif effort == "normal" and is_short_series(problem):
        candidates.append(cls(memory=True, warp=False))
    return Plan(candidates, finalists=2)


def _get_patch_case(problem: Problem) -> str:
    if problem.kind == ProblemKind.DENOISING:
        return "multichannel denoising" if problem.channels > 1 else "grayscale denoising"
    if problem.has_exact_samples:
        return "noiseless imputation"
    return {ProblemKind.KSPACE: "k-space", ProblemKind.GLOBAL: "global operator"}.get(
        problem.kind, "local operator"
    )


def _build_patches_plan(cls: type[Patches], problem: Problem, effort: Effort) -> Plan:
    by_effort = PATCH_CANDIDATES[_get_patch_case(problem)]
    (quick,) = by_effort["quick"]
    candidates = [quick] if effort == "quick" else list(by_effort["normal"])
    if effort == "thorough" and problem.kind != ProblemKind.DENOISING:
        candidates = [replace(prior, rounds=2 * prior.rounds) for prior in candidates]
    if problem.kind == ProblemKind.GLOBAL and problem.noise is None:
        noise_levels = (0.12,) if effort == "quick" else (0.05, 0.2)
        candidates += [replace(quick, rounds=quick.rounds // 2, noise=n) for n in noise_levels]
    if problem.kind == ProblemKind.DENOISING:
        scales = (3,) if effort == "quick" else (2, 4)
        candidates += [replace(quick, scale=scale) for scale in scales]
    return Plan(
        [cls(**vars(prior)) for prior in candidates],
        space=cls.space(problem) if effort == "thorough" else Space(),
        rounds=1,
        schedule=attrgetter("rounds"),
        finalists=6,
    )


def _build_learned_plan(cls: type[Learned], problem: Problem, effort: Effort) -> Plan:
    if problem.kind != ProblemKind.DENOISING:
        return _build_denoiser_plan(cls, problem, effort)
    conditioned = cls(passes=SMALL_IMAGE_PASSES[effort])
    blind = replace(conditioned, blind=True)
    is_correlated = problem.noise is not None and any(problem.noise.correlation)
    candidates = [blind, conditioned]
    if is_correlated:  # Such noise is stronger at low frequencies than its std suggests.
        candidates.append(replace(conditioned, strength=3.0))
    # Three channels may be unrelated stains. With any other count, `apart` has no effect.
    candidates.append(replace(blind if is_correlated else conditioned, apart=True))
    return Plan(candidates, finalists=3)


def _build_decoder_plan(cls: type[DeepDecoder], problem: Problem, effort: Effort) -> Plan:
    """Search mainly `input_size`, which affects the result most."""
    base = cls.build_base_candidate(problem)
    space = cls.space(problem)
    sizes = space["input_size"].values
    if problem.ndim == 1 and effort != "thorough":
        candidates = [replace(base, channels=32, input_size=size) for size in sizes[::-2]]
        if effort == "quick":
            return Plan(candidates, rungs=(40, 200))
        return Plan(candidates, rungs=(50, 150), max_steps=600, min_gain=0.1, repeats=2)
    if effort == "quick":
        return Plan([replace(base, input_size=sizes[-2:][0])], rungs=(260,))
    candidates = [replace(base, input_size=size) for size in sizes]
    if effort == "normal":
        return Plan(candidates, rungs=(60, 150), eta=2, max_steps=600, repeats=2)
    tuned = Space(layers=space["layers"], step_size=space["step_size"])
    return Plan(
        candidates, rungs=(100, 300), eta=2, space=tuned, rounds=1, max_steps=1500, repeats=2
    )


def _build_decoder_example_plan(cls: type[DeepDecoder], problem: Problem, effort: Effort) -> Plan:
    """Halve over `input_size` and `layers`, then fine-tune all axes.

    Much of a tuned decoder's error comes from its random input, so `repeats` fits are averaged.
    """
    base = cls.build_base_candidate(problem)
    space = cls.space(problem)
    depths = (5, 9) if problem.ndim == 1 else space["layers"].values[:2]
    coarse = Space(input_size=space["input_size"], layers=Axis(depths))
    if problem.ndim == 1:  # In longer fits, the running average replaces the step size decay.
        base = replace(base, channels=space["channels"].values[-1], decay=0)
    if effort == "quick":
        return Plan(coarse.grid(replace(base, channels=32)), rungs=(30, 100), max_steps=400)
    if effort == "normal":
        rungs = (150, 450) if problem.ndim == 1 else (40, 120)
        return Plan(
            coarse.grid(base),
            rungs=rungs,
            space=space,
            rounds=1,
            max_steps=1500 if problem.kind == ProblemKind.KSPACE else 4 * rungs[-1],
            min_gain=1e-4,  # Small enough for SSIM as well as for PSNR in dB.
            repeats=2,
        )
    candidates = space.sample(base, count=243, seed=0)
    return Plan(candidates, rungs=compute_rungs(1350, 4), space=space, max_steps=4000, repeats=4)


def _build_dip_plan(cls: type[DeepImagePrior], problem: Problem, effort: Effort) -> Plan:
    channels = {"quick": 16, "normal": 32, "thorough": 64}[effort]
    steps = {"quick": 150, "normal": 500, "thorough": 2000}[effort]
    grid = _build_grid(
        cls, problem, channels=channels, keep="average", maps=problem.kind == ProblemKind.KSPACE
    )
    return Plan(grid, rungs=(steps // 5, steps))


def _build_dip_example_plan(cls: type[DeepImagePrior], problem: Problem, effort: Effort) -> Plan:
    return replace(_build_dip_plan(cls, problem, effort), space=cls.space(problem), rounds=1)


# A prior uses the builder of its nearest base class in these tables.
PLAN_BUILDERS: dict[type, Callable[[Any, Problem, Effort], Plan]] = {
    Prior: _build_grid_plan,
    DenoiserPrior: _build_denoiser_plan,
    Smoothness: _build_smoothness_plan,
    SparsePrior: _build_sparse_plan,
    GaussianProcess: _build_gaussian_process_plan,
    Spectra: _build_spectra_plan,
    Components: _build_components_plan,
    Calendar: _build_calendar_plan,
    Autoregression: _build_autoregression_plan,
    Relations: _build_relations_plan,
    Learned: _build_learned_plan,
    Patches: _build_patches_plan,
    DeepDecoder: _build_decoder_plan,
    DeepImagePrior: _build_dip_plan,
}
EXAMPLE_PLAN_BUILDERS: dict[type, Callable[[Any, Problem, Effort], Plan]] = {
    DeepDecoder: _build_decoder_example_plan,
    DeepImagePrior: _build_dip_example_plan,
}
