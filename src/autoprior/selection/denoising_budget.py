"""Limits the work of denoising an image. It is counted in samples, so results are deterministic."""

from collections.abc import Sequence
from dataclasses import replace

from ..core import Effort, Problem
from ..priors.learned import Learned
from ..priors.patches import Patches
from ..search import Plan, Space
from .recipe import Member, Recipe

MAX_SMALL_SAMPLES: dict[Effort, int] = {"quick": 2**19, "normal": 2**20, "thorough": 2**24}
"""Up to this many pixels times channels, all candidates are searched and may be stacked."""
SMALL_IMAGE_PASSES: dict[Effort, int] = {"quick": 2, "normal": 8, "thorough": 8}
LARGE_IMAGE_PASSES: dict[Effort, int] = {"quick": 1, "normal": 1, "thorough": 4}
LARGE_IMAGE_PATCHES: dict[Effort, Patches] = {
    "quick": Patches(side=4, group=32, spacing=4, rounds=2, radius=7),
    "normal": Patches(side=4, group=32, spacing=4, rounds=3, radius=7),
    "thorough": Patches(side=4, group=64, spacing=4, rounds=6, radius=15),
}
GRAY_PATCH_SIZE = 6
"""Replaces `side` for a single channel, whose patch vectors are shorter."""
LARGE_IMAGE_SCALES = (1, 3)

PROCESSED_PATCHES = Patches(side=4, group=32, spacing=4, rounds=4, radius=11)
PROCESSED_STRENGTH = 16.0
"""Processed noise is about this many times as strong at low frequencies as on average."""
PROCESSED_PATCHES_WEIGHT = 0.6


def is_large_image(problem: Problem, effort: Effort) -> bool:
    """Return whether `problem` is an image to denoise with too many samples for a full search."""
    is_supported = problem.is_denoising and Patches.supports(problem)
    return is_supported and problem.y.size > MAX_SMALL_SAMPLES[effort]


def limit_plans(plans: Sequence[Plan], problem: Problem, effort: Effort) -> list[Plan]:
    """Return `plans`, reduced to the work that `effort` allows on all of `problem`.

    A large image gets one fit of `patches` and one of `learned`. Quick effort allows only the
    former, unless the latter alone was asked for.
    """
    if not is_large_image(problem, effort):
        return list(plans)
    has_patches = any(type(plan.candidates[0]) is Patches for plan in plans)
    limited = []
    for plan in plans:
        prior_class = type(plan.candidates[0])
        if prior_class is Patches:
            patches = _get_large_image_patches(problem, effort)
            scaled = [replace(patches, scale=scale) for scale in LARGE_IMAGE_SCALES]
            limited.append(replace(plan, candidates=scaled, space=Space(), finalists=1))
        elif prior_class is not Learned:
            limited.append(plan)
        elif effort != "quick" or not has_patches:
            passes = LARGE_IMAGE_PASSES[effort]
            networks = [replace(prior, passes=passes) for prior in plan.candidates]
            limited.append(replace(plan, candidates=networks, finalists=1))
    return limited


def build_processed_recipe(problem: Problem, effort: Effort) -> Recipe:
    """Return the recipe for camera or JPEG noise, which validation cannot simulate."""
    is_large = is_large_image(problem, effort)
    patches = _get_large_image_patches(problem, effort) if is_large else PROCESSED_PATCHES
    patches = replace(patches, strength=PROCESSED_STRENGTH)
    if is_large and effort == "quick":
        return Recipe((Member(patches, patches.rounds),))
    passes = LARGE_IMAGE_PASSES[effort] if is_large else SMALL_IMAGE_PASSES[effort]
    members = (
        Member(patches, patches.rounds, weight=(PROCESSED_PATCHES_WEIGHT,)),
        Member(Learned(blind=True, passes=passes), weight=(1 - PROCESSED_PATCHES_WEIGHT,)),
    )
    return Recipe(members)


def _get_large_image_patches(problem: Problem, effort: Effort) -> Patches:
    patches = LARGE_IMAGE_PATCHES[effort]
    return patches if problem.channels > 1 else replace(patches, side=GRAY_PATCH_SIZE)
