"""The default search: which priors are tried on a problem, with which candidates and step counts.

`DEFAULT_PRIORS` selects the priors. `search_plans` builds each prior's candidates from the tables
here, also when the user names the prior.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..core import Effort, Prior, Problem, ProblemKind
from ..core.prior import is_builtin_prior
from ..numerics.masks import interpolate_columns
from ..priors import check_prior_supported, get_prior_classes, parse_prior_names
from ..priors.conditions import is_long_series
from ..priors.learned import Learned
from ..priors.networks import DeepDecoder
from ..priors.patches import Patches
from ..priors.series import (
    Autoregression,
    Calendar,
    Components,
    GaussianProcess,
    Relations,
    Spectra,
)
from ..priors.series.periods import find_periods
from ..priors.smoothness import Smoothness
from ..priors.total_variation import TotalVariation
from ..priors.wavelet import WaveletLasso

DENOISING = ProblemKind.DENOISING
IMPUTATION = ProblemKind.IMPUTATION
KSPACE = ProblemKind.KSPACE
LOCAL = ProblemKind.LOCAL
GLOBAL = ProblemKind.GLOBAL

EFFORTS: tuple[Effort, ...] = ("quick", "normal", "thorough")
MAX_SMOOTH_CURVATURE_RATIO = 0.1
"""The energy of the second differences over that of the first. It is 2 for a random walk."""
MIN_GAPPED_SPECTRA_LENGTH = 2500
"""Below this length, `spectra` imputes no better than `autoregression`."""


@dataclass(frozen=True)
class Entry:
    """A prior that is searched from `min_effort` up, on problems for which `when` holds."""

    prior_class: type[Prior]
    min_effort: Effort = "quick"
    when: Callable[[Problem], bool] | None = None

    def matches(self, problem: Problem, effort: Effort) -> bool:
        """Return whether the entry applies to `problem` at `effort`."""
        if EFFORTS.index(effort) < EFFORTS.index(self.min_effort):
            return False
        return self.when is None or self.when(problem)


def _is_multichannel(problem: Problem) -> bool:
    return problem.channels > 1


def is_short_series(problem: Problem) -> bool:
    return not is_long_series(problem)


def _has_few_channels(problem: Problem) -> bool:
    return problem.channels <= 2


def _is_long_with_few_channels(problem: Problem) -> bool:
    return _has_few_channels(problem) and problem.shape[0] >= MIN_GAPPED_SPECTRA_LENGTH


def _is_long_and_smooth(problem: Problem) -> bool:
    """Return whether a long series has few columns, and one of them is nearly free of noise."""
    if is_short_series(problem) or not _has_few_channels(problem):
        return False
    known = problem.operator.measured
    is_triple = known[2:] & known[1:-1] & known[:-2]
    curvatures = np.sum(np.diff(problem.y, 2, 0) ** 2, 0, where=is_triple)
    slopes = np.sum(np.diff(problem.y[1:], 1, 0) ** 2, 0, where=is_triple)
    return bool(np.any(curvatures < MAX_SMOOTH_CURVATURE_RATIO * slopes))


def _suits_gaussian_process(problem: Problem) -> bool:
    """Return whether a series has few columns, and is short or has no period."""
    if not _has_few_channels(problem):
        return False
    x = interpolate_columns(problem.y, problem.operator.measured)
    return is_short_series(problem) or not find_periods(x)


def _is_too_small_for_patches(problem: Problem) -> bool:
    return not Patches.supports(problem)


_SERIES_PRIORS = [
    Entry(Smoothness, when=_is_multichannel),
    Entry(GaussianProcess),
    Entry(Spectra),
    Entry(TotalVariation),
]
_VOLUME_PRIORS = [Entry(Smoothness), Entry(TotalVariation)]

# Keyed by (kind, ndim). A prior is searched if it supports the problem and any entry matches.
DEFAULT_PRIORS: dict[tuple[ProblemKind, int], list[Entry]] = {
    (DENOISING, 1): _SERIES_PRIORS,
    (IMPUTATION, 1): [
        Entry(Smoothness),
        Entry(GaussianProcess, min_effort="normal", when=_suits_gaussian_process),
        Entry(GaussianProcess, when=_is_long_and_smooth),
        Entry(GaussianProcess, min_effort="thorough", when=_has_few_channels),
        Entry(Spectra, when=_is_long_with_few_channels),
        Entry(Components, when=is_short_series),  # Otherwise `calendar` contains one.
        Entry(Components, min_effort="thorough"),
        Entry(Calendar, when=is_long_series),
        Entry(Calendar, min_effort="normal"),
        Entry(Autoregression, when=is_long_series),
        Entry(Autoregression, when=_has_few_channels),
        Entry(Autoregression, min_effort="normal"),  # At quick effort, `relations` contains one.
        Entry(Relations, when=_is_multichannel),
    ],
    (LOCAL, 1): _SERIES_PRIORS,
    (GLOBAL, 1): [*_SERIES_PRIORS, Entry(DeepDecoder, min_effort="normal")],
    (DENOISING, 2): [
        Entry(Smoothness, when=_is_too_small_for_patches),
        Entry(Learned),
        Entry(Patches),
    ],
    (IMPUTATION, 2): [
        Entry(Smoothness),
        Entry(Patches),
        Entry(DeepDecoder, min_effort="thorough"),
    ],
    (KSPACE, 2): [
        Entry(Smoothness),
        Entry(TotalVariation, when=_is_too_small_for_patches),
        Entry(TotalVariation, min_effort="normal"),
        Entry(WaveletLasso, min_effort="thorough"),
        Entry(Patches),
    ],
    (LOCAL, 2): [
        Entry(Smoothness, when=_is_too_small_for_patches),
        Entry(TotalVariation, when=_is_too_small_for_patches),
        Entry(TotalVariation, min_effort="normal"),
        Entry(Patches),
        Entry(DeepDecoder, min_effort="thorough"),
    ],
    (GLOBAL, 2): [
        Entry(Smoothness, when=_is_too_small_for_patches),
        Entry(TotalVariation),
        Entry(Patches),
        Entry(DeepDecoder, min_effort="normal"),
    ],
    (DENOISING, 3): _VOLUME_PRIORS,
    (IMPUTATION, 3): _VOLUME_PRIORS,
    (KSPACE, 3): _VOLUME_PRIORS,
    (LOCAL, 3): _VOLUME_PRIORS,
    (GLOBAL, 3): _VOLUME_PRIORS,
}

# For each case, the candidate at quick effort and those at normal effort. The latter differ enough
# in their errors to form an ensemble. Thorough effort doubles `rounds`, except in denoising.
PATCH_CANDIDATES: dict[str, dict[Effort, list[Patches]]] = {
    "grayscale denoising": {
        "quick": [Patches(side=6, group=32, spacing=4, rounds=6, radius=23)],
        "normal": [
            Patches(side=4, group=48, spacing=3, rounds=6, radius=15),
            Patches(side=6, group=64, spacing=4, rounds=8, radius=15, strength=0.85),
            Patches(side=9, group=64, spacing=4, rounds=8, radius=31),
            Patches(side=12, group=40, spacing=5, rounds=6, radius=31),
        ],
    },
    "multichannel denoising": {  # The channels lengthen the patch vectors, so `side` is smaller.
        "quick": [Patches(side=4, group=64, spacing=4, rounds=6, radius=15)],
        "normal": [
            Patches(side=3, group=48, spacing=3, rounds=6, radius=7),
            Patches(side=4, group=64, spacing=3, rounds=8, radius=15, strength=0.85),
            Patches(side=6, group=64, spacing=4, rounds=8, radius=15),
        ],
    },
    "noiseless imputation": {
        "quick": [Patches(side=12, group=48, spacing=7, rounds=28, radius=23)],
        "normal": [
            Patches(side=6, group=48, spacing=4, rounds=24, radius=23, strength=0.5),
            Patches(side=10, group=64, spacing=6, rounds=32, radius=23),
            Patches(side=16, group=48, spacing=8, rounds=32, radius=23),
        ],
    },
    "k-space": {
        "quick": [Patches(side=5, group=24, spacing=5, rounds=24, radius=11, strength=0.35)],
        "normal": [
            Patches(side=4, group=32, spacing=4, rounds=32, radius=15, strength=0.15),
            Patches(side=6, group=32, spacing=5, rounds=32, radius=23, strength=0.25, apart=True),
            Patches(side=5, group=32, spacing=4, rounds=32, radius=19, strength=0.45),
            Patches(side=5, group=24, spacing=5, rounds=32, radius=15, strength=1.3),
        ],
    },
    "local operator": {  # Also noisy imputation.
        "quick": [Patches(side=5, group=32, spacing=4, rounds=12, radius=15)],
        "normal": [
            Patches(side=4, group=32, spacing=3, rounds=24, radius=15),
            Patches(side=5, group=32, spacing=4, rounds=24, radius=15, strength=0.55),
            Patches(side=7, group=48, spacing=5, rounds=24, radius=23, strength=1.6),
        ],
    },
    "global operator": {  # Plug-and-play converges more slowly.
        "quick": [Patches(side=5, group=32, spacing=4, rounds=28, radius=15)],
        "normal": [
            Patches(side=4, group=32, spacing=3, rounds=56, radius=15),
            Patches(side=5, group=32, spacing=4, rounds=56, radius=15, strength=0.55),
            Patches(side=7, group=48, spacing=5, rounds=56, radius=23, strength=1.6),
        ],
    },
}

SPARSE_STEPS: dict[ProblemKind, dict[Effort, int]] = {
    DENOISING: {"quick": 33, "normal": 66, "thorough": 200},
    IMPUTATION: {"quick": 100, "normal": 200, "thorough": 600},
    KSPACE: {"quick": 50, "normal": 100, "thorough": 300},
    LOCAL: {"quick": 100, "normal": 200, "thorough": 600},
    GLOBAL: {"quick": 100, "normal": 200, "thorough": 600},
}


def select_prior_classes(
    prior_names: str | Sequence[str] | None, problem: Problem, effort: Effort
) -> list[type[Prior]]:
    """Return the named prior classes or, for None, those of the default search, by `rank`.

    Raises
    ------
    InputError
        If a name is invalid, or a named prior does not support `problem`.
    """
    if prior_names is not None:
        named = parse_prior_names(prior_names)
        for prior_class in named:
            check_prior_supported(prior_class, problem)
        return named
    entries = DEFAULT_PRIORS[problem.kind, problem.ndim]
    listed = {entry.prior_class for entry in entries if entry.matches(problem, effort)}
    return [
        prior_class
        for prior_class in get_prior_classes().values()
        if (prior_class in listed or _is_enabled_user_prior(prior_class))
        and prior_class.supports(problem)
    ]


def _is_enabled_user_prior(prior_class: type[Prior]) -> bool:
    return prior_class.enabled_by_default and not is_builtin_prior(prior_class)
