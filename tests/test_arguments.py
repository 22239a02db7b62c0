"""An invalid argument of a public function is refused by its name, and never ignored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import autoprior
from autoprior import InputError, Member, Panom, Recipe, operators, study
from autoprior.search import Axis, Space

SERIES = np.sin(np.arange(41) / 5)
RECIPE = Recipe.single("smoothness")
NOISY = autoprior.degrade(SERIES, "noise:0.1")
pytestmark = pytest.mark.usefixtures("series_file")


@pytest.fixture
def series_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", SERIES)


INVALID_CALLS = {
    "shape must": lambda: operators.Identity(8),
    "axes of size": lambda: operators.Identity((2.5,)),
    "channels must": lambda: operators.Identity((8,), 1.5),
    "coils must": lambda: operators.Fourier(np.ones((4, 4)), 1.5),
    "std must": lambda: operators.Blur((8,), "1"),
    "factor must": lambda: operators.Downsample((8,), np.nan),
    "whole must": lambda: operators.Subset(np.eye(2), True),
    "operator must be of type": lambda: operators.check_adjoint(np.eye(2)),
    "operator must be a matrix": lambda: autoprior.adapt("blur", SERIES),
    "problems must": lambda: autoprior.solve_many(NOISY),
    "study must": lambda: autoprior.solve(NOISY, study=True),
    "alpha must": lambda: Panom("0.5"),
    "members must": lambda: Recipe(("tv",)),
    "prior must": lambda: Member("tv"),
    "weight must": lambda: Member(RECIPE.members[0].prior, weight=0.5),
    "path must": lambda: RECIPE.save(None),
    "examples must": lambda: autoprior.tune(None, "noise:1"),
    "unknown metric": lambda: autoprior.tune([SERIES], "noise:1", metric=["psnr"]),
    "train must": lambda: study.compare([SERIES] * 3, "noise:1", train=1.5),
    "name or a Recipe": lambda: study.compare([SERIES], "noise:1", {"a": Path("recipe.json")}),
    "values.'weight'. must": lambda: study.sweep([SERIES], "noise:1", RECIPE, {"weight": 1}),
    "truths must": lambda: study.grid_search([NOISY], [], [1.0]),
    "paths must": lambda: autoprior.denoise_files(SERIES, "out.npy"),
    "output must be": lambda: autoprior.denoise_files("in.npy", None),
    "null character": lambda: autoprior.denoise_files("in.npy", "out\0.npy"),
    "mask must": lambda: autoprior.inpaint_files("in.npy", "out.npy", mask=np.eye(2)),
    "missing applies only": lambda: autoprior.inpaint_files("in.npy", "out.npy", missing=["0"]),
    "encoding must": lambda: autoprior.fill_files("in.npy", "out.npy", encoding=8),
    "upscale must": lambda: autoprior.recover_files("in.npy", "out.npy", upscale="2"),
    "need an MRI task": lambda: autoprior.degrade_file("in.npy", "y.npz", "noise:1", axes="rp"),
    "at most 0 recipes": lambda: autoprior.study_files(
        "transfer", "in.npy", "out.csv", "noise:1", recipes="recipe.json"
    ),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_argument_is_named(message):
    with pytest.raises(InputError, match=message):
        INVALID_CALLS[message]()


@pytest.mark.parametrize(
    ("function", "output", "keyword"),
    [(autoprior.degrade_file, "y.npz", "sed"), (autoprior.tune_files, "out.json", "save_recipe")],
)
def test_unexpected_keyword_is_refused(function, output, keyword):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        function("in.npy", output, "noise:1", **{keyword: "value"})


def test_file_function_accepts_a_recipe_object():
    autoprior.denoise_files("in.npy", "out.npy", noise=0.1, recipe=RECIPE)
    assert np.array_equal(np.load("out.npy"), autoprior.denoise(SERIES, 0.1, recipe=RECIPE))


def test_comparison_defaults_to_the_prior_option():
    examples = [SERIES[:24], -SERIES[:24]]
    comparison = study.compare(examples, "noise:0.1", prior="smoothness", effort="quick")
    assert comparison.table["method"].tolist() == ["smoothness", "default"]


class _OptionalPrior(autoprior.DenoiserPrior):
    enabled_by_default = False

    @classmethod
    def suits(cls, problem):
        return problem.shape == SERIES.shape


@pytest.mark.parametrize("task", ["noise:0.1", "blur:1"])
def test_estimate_without_channel_axis_is_refused(task):
    @dataclass(frozen=True)
    class Squeezed(_OptionalPrior):
        name = "squeezed"

        def denoise(self, x, variance):
            return x[:, 0]

    with pytest.raises(InputError, match=r"shape \(41, 1\), with channels last, got \(41,\)"):
        autoprior.solve(autoprior.degrade(SERIES, task), prior="squeezed", effort="quick")


def test_prior_without_dataclass_decorator_is_refused():
    class Undecorated(_OptionalPrior):
        name = "undecorated"
        width: int = 1

        @classmethod
        def space(cls, problem):
            return Space(width=Axis((1, 2)))

        def denoise(self, x, variance):
            return x

    with pytest.raises(InputError, match="@dataclass"):
        autoprior.solve(NOISY, prior="undecorated")
