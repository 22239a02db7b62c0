"""Studies, and the generalization bound of a tuning."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import SMOOTHNESS_RECIPE

import autoprior
from autoprior import InputError, Recipe, study
from autoprior.api import studies
from autoprior.priors.total_variation import TotalVariation
from autoprior.selection.evaluator import Trial

SIGNALS = [autoprior.gaussian_process("rough", 200, seed) for seed in range(5)]


def test_tuning_bound_and_gap_follow_their_definitions():
    scores = [(30, 20), (20, 29), (24, 24)]
    trials = tuple(Trial(TotalVariation(n + 1), 1, np.mean(s), s) for n, s in enumerate(scores))
    tuning = autoprior.Tuning(SMOOTHNESS_RECIPE, trials, "PSNR", 2, None, False)
    assert tuning.bound == pytest.approx(math.sqrt(2 / 2 * (math.log(3) + math.log(2 / 0.05))))
    assert (
        tuning.gap == 25 - 20
        and "vacuous; it needs 10 examples" in tuning.describe_generalization()
    )
    more = tuple(replace(trial, measures=trial.measures * 5) for trial in trials)
    assert "vacuous" not in replace(tuning, trials=more, examples=10).describe_generalization()


def test_compare_tunes_on_some_examples_and_tests_on_the_rest(monkeypatch):
    seen, tune = [], studies.tune
    monkeypatch.setattr(studies, "tune", lambda x, *a, **k: seen.extend(x) or tune(x, *a, **k))
    table = study.compare(
        SIGNALS, "random:0.5", {"lines": SMOOTHNESS_RECIPE, "s": "smoothness"}, train=2
    ).table
    assert np.array_equal(np.squeeze(seen), SIGNALS[:2])
    problems = studies._Experiment(SIGNALS, ["random:0.5"], 2, None, {}).build_test_problems(
        "random:0.5"
    )
    scores = []
    for x, problem in zip(SIGNALS[2:], problems, strict=True):
        known = np.flatnonzero(problem.operator.known)
        scores.append(-10 * np.log10(np.mean((np.interp(range(200), known, x[known]) - x) ** 2)))
    assert table.psnr[0] == pytest.approx(np.mean(scores), abs=0.01)
    assert table.standard_error[0] == pytest.approx(np.std(scores, ddof=1) / 3**0.5, abs=0.01)


def test_sweep_sorts_hyperparameters_by_effect():
    recipe, values = (
        Recipe.single("wavelet", 30),
        {"wavelet": ["sym4", "sym8"], "weight": [0.01, 1.0]},
    )
    table = study.sweep(SIGNALS[:2], "noise:0.1", recipe, values).table
    assert table.hyperparameter.tolist() == ["weight", "weight", "wavelet", "wavelet"]
    assert table.effect[0] == table.psnr[1] - table.psnr[0] > 2
    assert table.psnr[table.chosen].nunique() == 1
    with pytest.raises(InputError, match="no such"):
        study.sweep(SIGNALS, "noise:0.1", recipe, {"depth": [1]})


@pytest.mark.parametrize(
    ("command", "rows"),
    [
        ("compare --task noise:0.1 --prior smoothness --recipe =r.json", 3),
        ("transfer --task noise:0.1,random:0.5 --prior smoothness", 4),
        ("sweep --task noise:0.1 --prior tv", 5),
    ],
)
def test_each_study_writes_a_table_and_a_report(cli, command, rows):
    np.save("examples.npy", SIGNALS[:3])
    SMOOTHNESS_RECIPE.save("=r.json")
    cli("study", command, "examples.npy -o out.csv --effort quick --study kept")
    table = pd.read_csv("out.csv")
    assert len(table) == rows and (table.psnr > 12).all() and (table["count"] == 2).all()
    assert ",=" not in Path("out.csv").read_text() and "Recipes" in Path("out.html").read_text()


def test_tune_reports_its_bound(cli):
    for index in range(2):
        np.save(f"{index}.npy", SIGNALS[index])
    message = cli("tune 0.npy 1.npy --task block:0.3 --prior smoothness -o r.json --report r.html")
    assert "vacuous" in message and "leave-one-out" in Path("r.html").read_text()


def test_sweep_stays_within_valid_settings():
    problem = autoprior.degrade(np.zeros((40, 40)), "noise:0.1")
    prior = Recipe.single("patches", side=12).members[0].prior
    assert studies._list_sweep_values(prior, problem)["side"] == [3, 6, 12, 24, 32]
