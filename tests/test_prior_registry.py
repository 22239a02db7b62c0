"""Prior names, the validation of settings, and the selection of default candidates."""

import re
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

from autoprior import Direct, InputError, Noise, Prior, Problem
from autoprior.core.prior import BUILTIN_PRIOR_NAMES, is_builtin_prior
from autoprior.operators import Blur, Circulant, Fourier, Identity, Mask
from autoprior.priors import get_prior_class, get_prior_classes, parse_prior_names
from autoprior.priors.patches import Patches
from autoprior.priors.total_variation import TotalVariation
from autoprior.search import Axis, Space, fine_tune
from autoprior.selection.default_candidates import select_prior_classes
from autoprior.selection.search_plans import build_search_plans


def make_problem(operator):
    return Problem(operator, np.zeros(operator.output_shape), Noise(0.1))


def define_prior(name, **attributes):
    """Define a prior that suits only 1D signals of length 37, so that it affects no other test."""
    namespace = {
        "name": name,
        "__annotations__": {"width": int},
        "__module__": __name__,
        "width": 3,
        "suits": classmethod(lambda cls, problem: problem.shape == (37,)),
        "space": classmethod(lambda cls, problem: Space(width=Axis((3, 9)))),
        "start": lambda self, problem, seed, hardware: Direct(lambda: problem.y),
    }
    return dataclass(frozen=True)(type("Custom", (Prior,), namespace | attributes))


def test_reserved_names_equal_builtin_prior_names():
    names = {name for name, cls in get_prior_classes().items() if is_builtin_prior(cls)}
    assert names == BUILTIN_PRIOR_NAMES


@pytest.mark.parametrize("name", ["tv", "TV", "", " padded", "a,b", 7])
def test_custom_prior_with_reserved_or_malformed_name_is_refused(name):
    with pytest.raises(InputError, match=re.escape(f"got {name!r}")):
        define_prior(name, rank=100)
    assert get_prior_class("tv") is TotalVariation
    assert not {"", " padded", "a,b"} & get_prior_classes().keys()


def test_redefined_custom_prior_replaces_earlier_definition():
    definitions = [define_prior("Redefined", rank=rank) for rank in (5, 9, 1)]
    assert get_prior_class("Redefined") is definitions[-1]
    assert get_prior_class("redefined") is definitions[-1]


@pytest.mark.parametrize("names", [" Patches, TV ", ["patches", "tv", "TV"], ("tv", "patches")])
def test_prior_names_ignore_case_whitespace_order_and_duplicates(names):
    assert parse_prior_names(names) == [TotalVariation, Patches]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("", "non-blank names, got ''"),
        ("tv,", "non-blank names, got 'tv,'"),
        ([], "non-blank names, got []"),
        (3, "a name or a list of names, got 3"),
        (b"tv", "a name or a list of names, got b'tv'"),
        (["tv", None], "must be a string, got None"),
        ("total-variation", "unknown prior 'total-variation'; choose from autoregression"),
    ],
)
def test_invalid_prior_names_are_refused(names, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build_search_plans(names, make_problem(Identity((20,))), "quick")


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("patches", "side", 33),
        ("patches", "side", 4.5),
        ("patches", "rounds", True),
        ("patches", "noise", -0.1),
        ("patches", "strength", float("inf")),
        ("smoothness", "degree", 0),
        ("smoothness", "tension", float("nan")),
        ("tv", "weight", 0),
        ("tv", "weight", "1"),
        ("wavelet", "wavelet", "db2"),
        ("spectra", "memory", 101),
        ("gaussian-process", "kernel", "linear"),
        ("autoregression", "rounds", 0),
        ("components", "coupled", "no"),
        ("relations", "warp", None),
    ],
)
def test_invalid_setting_is_refused_by_name_and_value(name, setting, value):
    with pytest.raises(InputError, match=f"{name}: {setting} must .*got {re.escape(repr(value))}"):
        get_prior_class(name)(**{setting: value})


def test_settings_accept_limits_and_numpy_scalars():
    prior = Patches(side=np.int64(32), group=2, strength=np.float32(0.5), apart=np.True_, noise=0)
    assert prior == Patches(side=32, group=2, strength=0.5, apart=True)


def test_fine_tuning_of_patch_size_stops_at_valid_maximum():
    space = Patches.space(make_problem(Identity((64, 64))))
    best = fine_tune(Patches(side=30), space, lambda priors, _: [p.side for p in priors], 1)
    assert best == replace(Patches(), side=32)


@pytest.mark.parametrize(
    ("operator", "effort", "expected"),
    [
        (Identity((100,)), "quick", "gaussian-process spectra tv"),
        (Mask.random((100,), 0.5), "quick", "smoothness components autoregression"),
        (Mask.random((100,), 0.5, 3), "quick", "smoothness components relations"),
        (
            Mask.random((100,), 0.5, 3),
            "normal",
            "smoothness components autoregression calendar relations",
        ),
        (Mask.random((600,), 0.5), "quick", "smoothness autoregression calendar"),
        (Mask.random((600,), 0.5, 3), "quick", "smoothness autoregression calendar relations"),
        (Mask.random((600,), 0.5, 3), "normal", "smoothness autoregression calendar relations"),
        (Identity((20, 20)), "thorough", "learned patches"),
        (Identity((7, 20)), "quick", "smoothness"),
        (Blur((20, 20), 1.0), "quick", "patches"),
        (Blur((20, 20), 1.0), "thorough", "tv patches deep-decoder"),
        (Circulant.random((20, 20), 100), "normal", "tv patches deep-decoder"),
        (Fourier(np.ones((20, 20), bool)), "thorough", "smoothness tv wavelet patches"),
        (Identity((20, 20, 20)), "normal", "smoothness tv"),
    ],
)
def test_default_priors_depend_on_problem_and_effort(operator, effort, expected):
    classes = select_prior_classes(None, make_problem(operator), effort)
    assert [cls.name for cls in classes if is_builtin_prior(cls)] == expected.split()


def test_custom_prior_joins_default_search_with_its_grid():
    enabled = define_prior("enabled")
    disabled = define_prior("disabled", enabled_by_default=False)
    problem = make_problem(Identity((37,)))
    candidates = [plan.candidates for plan in build_search_plans(None, problem, "quick")]
    assert [enabled(3), enabled(9)] in candidates
    assert [disabled(3), disabled(9)] not in candidates
    (plan,) = build_search_plans("disabled", problem, "quick")
    assert plan.candidates == [disabled(3), disabled(9)]


@pytest.mark.parametrize("name", ["patches", "spectra", "gaussian-process"])
def test_named_prior_is_refused_for_unsupported_ndim(name):
    with pytest.raises(InputError, match=f"'{name}' cannot recover a 3D signal.*it supports"):
        build_search_plans(name, make_problem(Identity((20, 20, 20))), "quick")


def test_prior_discovery_imports_neither_torch_nor_numba():
    script = (
        "import sys, autoprior.priors as priors; priors.get_prior_classes();"
        "sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
