"""Shows a search: the selected ensemble, the scores, and the effect of each hyperparameter."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.prior import format_settings
from .page import (
    ACCENT_COLOR,
    GRID_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    Card,
    Section,
    Table,
    create_chart,
)
from .protocols import RecipeData, TrialData

MAX_PLOTTED_TRIALS = 3000
MAX_VECTOR_MARKERS = 500
"""More markers are rasterized, which bounds the size of the SVG."""
MAX_PLOTTED_EFFECTS = 12
MAX_LABELED_VALUES = 7
MIN_LOG_SCALE_RATIO = 8
"""Hyperparameter values whose maximum is this multiple of their minimum get a log axis."""
BASELINE_LABEL = "baseline"
SELECTED_LABEL = "selected"


class _Effect(NamedTuple):
    title: str
    values: list[Any]
    scores: list[float]

    @property
    def score_range(self) -> float:
        return max(self.scores) - min(self.scores)


def build_ensemble_section(recipe: RecipeData, text: str) -> Section:
    """Return a table of the recipe's members, below `text`."""
    rows = [
        [
            member.prior.name,
            f"{np.mean(member.weight):.0%}",
            f"{member.steps:,}",
            format_settings(member.prior),
        ]
        for member in recipe.members
    ]
    table = Table(["Prior", "Weight", "Steps", "Settings"], rows)
    return Section("Selected ensemble", text, table=table)


def build_progress_sections(
    trials: Sequence[TrialData],
    selected_score: float | None,
    baseline_score: float | None,
    axis_label: str,
) -> list[Section]:
    """Return charts of each prior's best score and of all scores, or nothing if none is finite."""
    families = _group_by_family(trials)
    if not families:
        return []
    family_scores = {name: max(trial.score for trial in group) for name, group in families.items()}
    ranking = {}
    if baseline_score is not None:
        ranking[BASELINE_LABEL] = baseline_score
    ranking |= sorted(family_scores.items(), key=lambda item: item[1])
    if selected_score is not None:
        ranking[SELECTED_LABEL] = selected_score
    cards = []
    if len(ranking) > 2:
        cards.append(_build_ranking_card(ranking, axis_label))
    cards.append(_build_history_card(trials, list(families), axis_label))
    return [Section("Hyperparameter search", cards=cards)]


def build_effect_sections(trials: Sequence[TrialData], axis_label: str) -> list[Section]:
    """Return a chart for each hyperparameter that varied, or nothing if none did."""
    effects = []
    for family, family_trials in _group_by_family(trials).items():
        for name in vars(family_trials[0].prior):
            best_scores = _find_best_scores(family_trials, name)
            if len(best_scores) > 1:
                values = sorted(best_scores)
                scores = [best_scores[value] for value in values]
                effects.append(_Effect(f"{family}: {name}", values, scores))
    if not effects:
        return []
    effects.sort(key=lambda effect: -effect.score_range)
    cards = []
    for effect in effects[:MAX_PLOTTED_EFFECTS]:
        figure, axes = create_chart(1.7)
        draw_effect(axes, effect.values, effect.scores)
        axes.set_ylabel(axis_label)
        cards.append(Card.from_figure(effect.title, figure, f"range {effect.score_range:.3g}"))
    text = (
        "The best score of each value at an equal step budget, with the largest effect first. Other"
        " hyperparameters differ between the points; autoprior study sweep holds them fixed."
    )
    return [Section("Hyperparameter effects", text, cards)]


def draw_effect(axes: Any, values: Sequence[Any], scores: Sequence[float]) -> None:
    """Plot `scores` against hyperparameter `values`, on a linear, log or categorical axis."""
    is_numeric = all(type(value) in (int, float) for value in values)
    positions = values if is_numeric else range(len(values))
    axes.plot(positions, scores, "o-" if is_numeric else "o", markersize=4, lw=1.2)
    if is_numeric and 0 < MIN_LOG_SCALE_RATIO * min(values) <= max(values):
        axes.set_xscale("log")
        axes.minorticks_off()
    if len(values) <= MAX_LABELED_VALUES or not is_numeric:
        labels = [f"{value:.4g}" if is_numeric else str(value) for value in values]
        axes.set_xticks(positions, labels, parse_math=False)
    axes.margins(x=0.1)


def _group_by_family(trials: Sequence[TrialData]) -> dict[str, list[TrialData]]:
    """Group the trials that have a finite score by the name of their prior."""
    families = defaultdict(list)
    for trial in trials:
        if np.isfinite(trial.score):
            families[trial.prior.name].append(trial)
    return families


def _find_best_scores(trials: Sequence[TrialData], hyperparameter: str) -> dict[Any, float]:
    """Return each value's best score, within the largest step budget that all values reached."""
    groups = defaultdict(list)
    for trial in trials:
        groups[getattr(trial.prior, hyperparameter)].append(trial)
    step_counts = [[trial.steps for trial in group] for group in groups.values()]
    common_budget = min(map(max, step_counts))
    budget = max(common_budget, *map(min, step_counts))  # Each value needs at least one trial.
    return {
        value: max(trial.score for trial in group if trial.steps <= budget)
        for value, group in groups.items()
    }


def _build_ranking_card(ranking: Mapping[str, float], axis_label: str) -> Card:
    colors = {SELECTED_LABEL: ACCENT_COLOR, BASELINE_LABEL: MUTED_COLOR}
    figure, axes = create_chart(2.9)
    for row, (name, score) in enumerate(ranking.items()):
        axes.plot(score, row, "o", color=colors.get(name, TEXT_COLOR))
        axes.annotate(f"{score:.4g}", (score, row), (7, -3), textcoords="offset points", size=8)
    axes.set_yticks(range(len(ranking)), list(ranking), parse_math=False)
    axes.set(xlabel=axis_label, ylim=(-0.6, len(ranking) - 0.4))
    axes.margins(x=0.18)
    axes.grid(axis="y", color=GRID_COLOR)
    return Card.from_figure("Best score of each prior", figure, "higher is better")


def _build_history_card(
    trials: Sequence[TrialData], families: Sequence[str], axis_label: str
) -> Card:
    numbers = np.arange(1, len(trials) + 1)
    scores = np.array([trial.score for trial in trials])
    names = np.array([trial.prior.name for trial in trials])
    stride = 1 + len(trials) // MAX_PLOTTED_TRIALS
    figure, axes = create_chart(2.9)
    for family in families:
        indices = np.flatnonzero(names == family)[::stride]
        axes.plot(
            numbers[indices],
            scores[indices],
            ".",
            label=family,
            markersize=9 if len(trials) < 50 else 4,
            zorder=3,
            rasterized=len(trials) > MAX_VECTOR_MARKERS,
        )
    axes.step(numbers, np.maximum.accumulate(scores), TEXT_COLOR, where="post", lw=1)
    axes.set(xlabel="Trial", ylabel=axis_label)
    axes.locator_params("x", integer=True)
    axes.set_ylim(_compute_score_limits(scores[np.isfinite(scores)].tolist()))
    figure.legend(loc="outside upper left", ncols=3, frameon=False, fontsize=8, handletextpad=0)
    return Card.from_figure("Score by trial", figure, "the line is the running maximum")


def _compute_score_limits(scores: Sequence[float]) -> tuple[float, float]:
    """Return axis limits that exclude the outlying low scores of a fit's first steps."""
    best = max(scores)
    first_decile, median = np.quantile(scores, [0.1, 0.5])
    span = max(min(best - first_decile, 4 * (best - median)), 1e-3 * abs(best), 1e-6)
    margin = 0.15 * span
    return max(best - span - 2 * margin, min(scores) - margin), best + margin
