import numpy as np
import pytest
from samples import OPERATORS, SMOOTHNESS_RECIPE, compute_rmse, make_image, make_series

import autoprior
from autoprior import InputError, Problem, degrade, gaussian_process, solve
from autoprior.operators import Identity
from autoprior.priors.networks.deep_decoder import DeepDecoder


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("truth", [make_series(150), make_image(32, 27)], ids=["series", "image"])
def test_every_operator_is_solved_in_any_units(truth, name):
    operator, errors = OPERATORS[name](truth.shape[:-1], 1), []
    noise = np.random.default_rng(0).normal(0, 0.003, operator.output_shape)
    for scale, offset in ((1, 0), (1e-6, 0), (1e6, 3e9)):
        y = operator.forward(scale * truth + offset) + scale * noise
        result = solve(Problem(operator, y), effort="quick")
        errors.append(compute_rmse((result.x - offset) / scale, truth))
    assert max(errors) < 0.6 * truth.std() and max(errors) < 1.3 * min(errors)


def test_result_depends_on_seed_only_and_recipe_repeats_it(tmp_path):
    problem, options = degrade(make_series(300, 2, "rough"), "block:0.3"), {"effort": "quick"}
    first, second = (
        solve(problem, prior="deep-decoder,relations", jobs=n, **options) for n in (1, 2)
    )
    assert first.recipe == second.recipe and np.array_equal(first.x, second.x)
    first.recipe.save(tmp_path / "recipe.json")
    assert np.array_equal(solve(problem, tmp_path / "recipe.json").x, first.x)
    assert solve(problem, prior="deep-decoder,relations", seed=1, **options).trials != first.trials


def test_tuned_decoder_recovers_new_rough_signals():
    examples = [gaussian_process("rough", 1024, seed) for seed in range(2)]
    recipe = autoprior.tune(examples, "random:0.75", prior="deep-decoder", effort="quick")
    problem = degrade(truth := gaussian_process("rough", 1024, seed=9), "random:0.75")
    assert compute_rmse(solve(problem, recipe).x, truth) < 1.15 * compute_rmse(
        solve(problem, SMOOTHNESS_RECIPE).x, truth
    )


def test_invalid_options_are_named():
    problem = Problem(Identity((50, 50)), make_image(50, 50))
    for options, message in [
        ({"prior": "magic"}, "unknown prior 'magic'"),
        ({"prior": "relations"}, "cannot recover a 2D signal"),
        ({"effort": "some"}, "effort"),
        ({"jobs": 0}, "jobs"),
        ({"jobs": 1.5}, "jobs"),
        ({"seed": 0.5}, "seed"),
        ({"seed": None}, "seed"),
        ({"recipe": 3}, "recipe must be"),
        ({"device": "abacus"}, "device 'abacus'"),
        ({"time_limit": -1}, "time_limit"),
        ({"recipe": SMOOTHNESS_RECIPE, "prior": "tv"}, "not both"),
    ]:
        with pytest.raises(InputError, match=message):
            solve(problem, **options)
    with pytest.raises(InputError, match="layers must be >= 2, got 1"):
        DeepDecoder(layers=1)


@pytest.mark.parametrize("kind", ["running sums", "zeros and ones"])
def test_expected_error_includes_operator_null_space(kind):
    truth, ones = make_series(300, kind="rough"), np.random.default_rng(0).random((90, 300)) < 0.5
    matrix = np.tril(np.ones((300, 300)))[::3] if kind == "running sums" else ones
    result = solve(autoprior.adapt(matrix * 1.0, matrix @ truth[:, 0]), effort="quick")
    assert 0.5 < result.expected_error / compute_rmse(result.x, truth) < 2


def test_numpy_integer_seed_equals_python_seed():
    problem = degrade(make_series(100), "random:0.3")
    first, second = (solve(problem, prior="smoothness", seed=seed) for seed in (3, np.int64(3)))
    assert first.trials == second.trials


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bounds": (1, 0)}, "low <= high"),
        ({"bounds": (np.nan, 1)}, "low <= high"),
        ({"bounds": (0, 1, 2)}, "a pair"),
        ({"bounds": 1}, "a pair"),
        ({"bounds": ([0, 0, 0], 1)}, "one per channel"),
        ({"noise": "0.1"}, "noise must be"),
        ({"noise": autoprior.Noise(1, correlation=(0.5,))}, "each of the 2 signal axes"),
    ],
)
def test_invalid_problem_is_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        Problem(Identity((4, 4), 2), np.zeros((4, 4, 2)), **keywords)


@pytest.mark.parametrize(
    "keywords",
    [
        {"std": -1},
        {"gain": np.nan},
        {"std": 1e300},
        {"dark": np.inf},
        {"white": 2},
        {"correlation": 0.5},
        {"correlation": (1.5,)},
        {"std": "1"},
    ],
)
def test_invalid_noise_is_refused(keywords):
    with pytest.raises(InputError, match=next(iter(keywords))):
        autoprior.Noise(**keywords)


def test_one_sided_bound_limits_that_side_only():
    y = np.array([-2.0, 0, 4, 0, 9])
    operator = autoprior.operators.Mask(np.array([True, False, True, False, True]))
    assert solve(Problem(operator, y, bounds=(2, None)), SMOOTHNESS_RECIPE).x[
        [1, 3]
    ] == pytest.approx([2, 6.5])
    assert solve(Problem(operator, y, bounds=(None, 2)), SMOOTHNESS_RECIPE).x[
        [1, 3]
    ] == pytest.approx([1, 2])


def test_short_table_does_not_inherit_unsupported_recipe():
    tables = [np.outer(make_series(row_count), [1, 2, -1]) for row_count in (60, 60, 20)]
    problems = [degrade(table, "random:0.1", kind="series") for table in tables]
    results = autoprior.solve_many(problems, effort="quick")
    assert [bool(result.trials) for result in results] == [False, True, True]
    assert all(compute_rmse(r.x, table) < 0.1 for r, table in zip(results, tables, strict=True))


def test_volume_with_missing_voxels_is_recovered():
    truth = np.sin(np.indices((12, 14, 16)).sum(0) / 6)
    operator = autoprior.operators.Mask(np.random.default_rng(0).random(truth.shape) > 0.3)
    result = solve(Problem(operator, truth), prior="smoothness", effort="quick")
    assert compute_rmse(result.x, truth) < 0.02 and result.error_map.shape == truth.shape
