"""Which frames and files share a recipe."""

from pathlib import Path

import numpy as np
import pytest
from samples import SMOOTHNESS_RECIPE, compute_rmse
from scipy import ndimage

import autoprior
from autoprior import Problem, Recipe
from autoprior.operators import Blur, Identity, Mask
from autoprior.pipeline.recipe_sharing import RecipePool
from autoprior.pipeline.signal_profile import SignalProfile


def make_field(seed, shape=(48, 48), blur_std=2.0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur_std)
    return field / field.std()


def make_frame(seed, contrast=1.0, blur_std=2.0):
    noise = np.random.default_rng([1, seed]).normal(0, 0.2, (48, 48))
    return contrast * make_field(seed, blur_std=blur_std) + noise


def assign_frames(frames, pool=None):
    profiles = [SignalProfile.from_problem(Problem(Identity(y.shape), y)) for y in frames]
    assignments = (pool or RecipePool()).assign_groups(dict(enumerate(profiles)))
    return [assignments[index] for index in range(len(frames))]


def test_similar_frames_share_the_middle_recipe_in_any_units():
    frames = [make_frame(seed) * 10.0 ** (seed - 4) + seed for seed in range(9)]
    assignments = assign_frames(frames)
    assert [index for index, each in enumerate(assignments) if each.is_representative] == [4]


@pytest.mark.parametrize("blank_count", [1, 7])
def test_blank_frames_form_a_separate_group(blank_count):
    blanks = [make_frame(seed, contrast=0) for seed in range(blank_count)]
    first, *others, last = assign_frames([make_frame(0), *blanks, make_frame(1)])
    assert first.group is last.group
    assert len({each.group for each in others} - {first.group}) == 1


def test_blank_first_batch_does_not_set_the_recipe_of_later_batches():
    pool = RecipePool()
    assign_frames([np.zeros((48, 48))], pool)[0].group.recipe = SMOOTHNESS_RECIPE
    (second,) = assign_frames([make_frame(0)], pool)
    assert second.is_representative
    second.group.recipe = SMOOTHNESS_RECIPE
    assert assign_frames([make_frame(1)], pool)[0].group is second.group


def test_failed_selection_is_repeated_on_the_next_batch():
    pool = RecipePool()
    assign_frames([make_frame(0)], pool)
    assert assign_frames([make_frame(1)], pool)[0].is_representative


def test_selection_count_is_bounded_for_dissimilar_problems():
    profiles = [SignalProfile(np.full((4, 1), 2.0 * index), np.full(1, 9)) for index in range(200)]
    assignments = RecipePool().assign_groups(dict(enumerate(profiles))).values()
    assert sum(each.is_representative for each in assignments) == 7
    assert sum(each.is_suited for each in assignments) == 7


def test_constant_column_does_not_set_the_recipe_of_that_column():
    table = np.stack([make_field(seed, (600,), 5) for seed in range(12)], 1)
    operator = Mask(np.arange(600)[:, None] % 50 > 3, 12)
    typical = SignalProfile.from_problem(Problem(operator, table))
    table[:, 3] = 0.1
    assert not typical.is_suited_by(SignalProfile.from_problem(Problem(operator, table)))


@pytest.mark.parametrize("operator", [Identity((48, 48)), Blur((48, 48), 1.0)])
def test_blank_middle_problem_does_not_change_other_results(operator):
    truth = make_field(0)[..., None]
    noise = np.random.default_rng(0).normal(0, 0.1, truth.shape)
    typical = Problem(operator, operator.forward(truth) + noise)
    options = {"prior": "smoothness", "effort": "quick"}
    results = autoprior.solve_many([typical, Problem(operator, noise), typical], **options)
    expected = autoprior.solve(typical, **options).x
    assert (
        compute_rmse(results[0].x, expected) < 1e-6 and compute_rmse(results[2].x, expected) < 1e-6
    )


def test_saved_recipe_comes_from_the_largest_group(cli):
    Path("in").mkdir()
    for seed, contrast in enumerate([0, 1, 1]):
        np.save(f"in/{seed}.npy", make_frame(seed, contrast))
    cli("denoise in -o out --prior smoothness --effort quick --save-recipe recipe.json")
    repeated = autoprior.denoise(np.load("in/2.npy"), recipe=Recipe.load("recipe.json"))
    assert compute_rmse(repeated, np.load("out/2.npy")) < 1e-6
