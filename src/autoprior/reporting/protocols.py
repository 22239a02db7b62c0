"""The attributes that reports read from the result types of higher layers."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from numpy import ndarray

from ..core import Check, HoldoutScore, Noise, Prior
from ..noise.description import NoiseDescription
from .scene import Scene


class MemberData(Protocol):
    """One prior of an ensemble; see `autoprior.Member`."""

    @property
    def prior(self) -> Prior:
        """The prior with its hyperparameters."""

    @property
    def steps(self) -> int:
        """The number of optimization steps."""

    @property
    def weight(self) -> Sequence[float]:
        """The ensemble weight: one value, or one for each column."""


class RecipeData(Protocol):
    """An ensemble and its validation score; see `autoprior.Recipe`."""

    @property
    def members(self) -> Sequence[MemberData]:
        """The weighted priors."""

    @property
    def score(self) -> float | None:
        """The validation score. Higher is better."""


class TrialData(Protocol):
    """The validation score of one candidate after `steps` steps."""

    @property
    def prior(self) -> Prior:
        """The prior with its hyperparameters."""

    @property
    def steps(self) -> int:
        """The number of optimization steps."""

    @property
    def score(self) -> float:
        """The validation score. Higher is better."""


class ResultData(Protocol):
    """A recovery; see `autoprior.Result`."""

    @property
    def recipe(self) -> RecipeData:
        """The selected or given ensemble."""

    @property
    def trials(self) -> Sequence[TrialData]:
        """All evaluations, in search order."""

    @property
    def criterion(self) -> str | None:
        """The name of the validation scheme, if there was a search."""

    @property
    def expected_error(self) -> float | None:
        """The estimated RMS error, in the signal's units."""

    @property
    def baseline_error(self) -> float | None:
        """The estimated RMS error of the baseline method."""

    @property
    def baseline_score(self) -> float | None:
        """The validation score of the baseline method, in dB."""

    @property
    def noise(self) -> Sequence[Noise]:
        """The assumed noise model, for all channels or for each."""

    @property
    def noise_descriptions(self) -> Sequence[NoiseDescription]:
        """The hypothesis of each noise model. It may be empty."""

    @property
    def is_offset_known(self) -> bool:
        """Whether the user stated the camera's offset."""

    @property
    def checks(self) -> Sequence[Check]:
        """The tests that the result underwent."""

    @property
    def error_note(self) -> str | None:
        """Why there is no expected error."""

    @property
    def stopped(self) -> bool:
        """Whether a time limit or an interrupt ended the work early."""

    @property
    def beta(self) -> float | None:
        """PANOM's final regularization weight."""

    @property
    def trajectory(self) -> ndarray | None:
        """PANOM's weight after each update, of shape (updates, patches)."""

    @property
    def holdout_scores(self) -> Sequence[HoldoutScore]:
        """The held-out errors of a series' imputation, by column and gap length."""

    @property
    def scene(self) -> Scene | None:
        """The signal to draw."""


class TuningData(Protocol):
    """A search on clean examples; see `autoprior.Tuning`."""

    @property
    def recipe(self) -> RecipeData:
        """The selected or given ensemble."""

    @property
    def trials(self) -> Sequence[TrialData]:
        """All evaluations, in search order."""

    @property
    def metric(self) -> str:
        """The name of the metric."""

    @property
    def examples(self) -> int:
        """The number of clean examples."""

    @property
    def candidates(self) -> int:
        """The number of candidates that were scored."""

    @property
    def scene(self) -> Scene:
        """The signal to draw."""

    def describe_generalization(self) -> str:
        """Return the generalization bound and the measured gap as text."""


class StudyData(Protocol):
    """A study, whose `table` is a pandas DataFrame; see `autoprior.study.Study`."""

    @property
    def kind(self) -> str:
        """One of "compare", "transfer" and "sweep"."""

    @property
    def table(self) -> Any:
        """One row for each scored configuration."""

    @property
    def recipes(self) -> Mapping[str, RecipeData]:
        """The tuned recipes, by label."""

    @property
    def stopped(self) -> bool:
        """Whether a time limit or an interrupt ended the work early."""
