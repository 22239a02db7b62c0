import json
import shutil
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pytest
from samples import compute_rmse

import autoprior
from autoprior.io.measurements import read_measurements
from autoprior.priors import get_prior_class
from autoprior.selection import ensemble_fit, evaluator
from autoprior.selection.prior_schema import SCHEMAS

STORED = Path(__file__).with_name("stored")


def test_files_of_every_stored_version_still_open(cli):
    for recipe in STORED.glob("recipe-*.json"):
        now, then = (
            json.loads(autoprior.Recipe.load(recipe).to_json()),
            json.loads(recipe.read_text()),
        )
        for ours, stored in zip(now["members"], then["members"], strict=True):
            ours["settings"] = {name: ours["settings"][name] for name in stored["settings"]}
        assert now == then
    assert len(autoprior.Recipe.load(STORED / "recipe-1.json").members) == 11
    scan, _ = read_measurements(STORED / "scan-measurements-1.npz")
    assert scan.operator.sampled.mean() == 0.5
    assert np.array_equal(scan.y, scan.operator.measured * np.tile([1, 2], 2))
    files = list(STORED.glob("measurements-1-*.npz"))
    assert len(files) == 5
    for path in files:
        problem, dtype = read_measurements(path)
        assert (
            dtype == "uint8"
            and compute_rmse(problem.operator.forward(np.arange(12.0).reshape(3, 4, 1)), problem.y)
            < 0.02
        )


@pytest.mark.parametrize(
    "change",
    [
        ('"version": 1', '"version": 2'),
        ('"soap"', '"soup"'),
        ('"layers": 6', '"layers": 6.5'),
        ('"steps": 3', '"steps": 0'),
        ('"tv"', '"vcr"'),
    ],
)
def test_damaged_recipe_is_refused(tmp_path, change):
    path = Path(shutil.copy(STORED / "recipe-1.json", tmp_path))
    path.write_text(path.read_text().replace(*change))
    with pytest.raises(autoprior.InputError, match="not a usable recipe"):
        autoprior.Recipe.load(path)


@pytest.mark.parametrize("name", SCHEMAS)
def test_prior_has_every_setting_of_its_stored_schema(name):
    assert set(SCHEMAS[name].settings) <= {field.name for field in fields(get_prior_class(name))}


def test_tuple_and_numpy_settings_round_trip(tmp_path):
    @dataclass(frozen=True)
    class Window(autoprior.Prior):
        name = "window"
        enabled_by_default = False
        size: tuple[int, int] = (3, 1)
        order: int | None = None

        def start(self, problem, seed, hardware):
            return autoprior.Direct(lambda: problem.y)

    recipe = autoprior.Recipe((autoprior.Member(Window((5, 1), np.int64(2))),))
    recipe.save(tmp_path / "recipe.json")
    assert autoprior.Recipe.load(tmp_path / "recipe.json") == recipe
    with pytest.raises(autoprior.InputError, match="no setting size"):
        autoprior.Recipe.single("window", size=5)


STUDY_SERIES = np.where(np.arange(60) % 7 == 3, np.nan, np.arange(60.0) ** 2 % 23)
STUDY_CALLS = {
    "study-1": lambda **options: (
        autoprior.tune([np.arange(40.0) % 7], "random:0.5", prior="smoothness", **options).score
    ),
    "study-1-fill": lambda **options: autoprior.fill(
        STUDY_SERIES, prior="smoothness", effort="quick", **options
    ),
    "study-1-recipe": lambda **options: autoprior.fill(
        STUDY_SERIES, recipe=autoprior.Recipe.single("tv", 5, weight=0.5), **options
    ),
}


@pytest.mark.parametrize("name", STUDY_CALLS)
def test_stored_study_resumes_without_any_fit(name, tmp_path, monkeypatch):
    expected = STUDY_CALLS[name]()
    directory = shutil.copytree(STORED / name, tmp_path / name)
    monkeypatch.setattr(evaluator, "advance_fit", None)
    monkeypatch.setattr(ensemble_fit, "advance_fit", None)
    np.testing.assert_allclose(STUDY_CALLS[name](study=directory), expected, rtol=1e-5)
