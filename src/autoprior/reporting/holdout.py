"""Shows the held-out error and coverage of an imputation, by column and by gap length."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

import numpy as np

from ..core import HoldoutScore
from .page import ACCENT_COLOR, MUTED_COLOR, Card, Section, Table, create_chart

MAX_LISTED_COLUMNS = 500
NOMINAL_COVERAGE = 0.9


def build_holdout_sections(scores: Sequence[HoldoutScore]) -> list[Section]:
    """Return one section by column and one by gap length, or none without `scores`."""
    if not scores:
        return []
    by_column = {
        name: _pool_scores(group) for name, group in _group_scores(scores, attrgetter("column"))
    }
    return [_build_column_section(by_column), _build_length_section(scores, by_column)]


def _group_scores[Key: Hashable](
    scores: Sequence[HoldoutScore], get_key: Callable[[HoldoutScore], Key]
) -> list[tuple[Key, list[HoldoutScore]]]:
    groups = defaultdict(list)
    for score in scores:
        groups[get_key(score)].append(score)
    return list(groups.items())


def _pool_scores(
    scores: Sequence[HoldoutScore], units: Sequence[float] | float = 1.0
) -> HoldoutScore:
    """Return the score of all their samples together, with each error divided by its unit."""
    counts = [score.sample_count for score in scores]
    errors = np.array([(score.rmse, score.interpolation_rmse) for score in scores]).T / units
    rmse, interpolation_rmse = np.sqrt(np.average(errors**2, 1, counts))
    return HoldoutScore(
        column=scores[0].column,
        min_gap_length=min(score.min_gap_length for score in scores),
        max_gap_length=max(score.max_gap_length for score in scores),
        sample_count=sum(counts),
        rmse=rmse,
        interpolation_rmse=interpolation_rmse,
        coverage=float(np.average([score.coverage for score in scores], weights=counts)),
    )


def _build_table(label: str, scores: dict[str, HoldoutScore]) -> Table:
    header = [label, "Held-out samples", "Error", "Linear interpolation", "90% interval coverage"]
    rows = []
    highlighted_columns = []
    for name, score in list(scores.items())[:MAX_LISTED_COLUMNS]:
        errors = [f"{score.rmse:.3g}", f"{score.interpolation_rmse:.3g}"]
        rows.append([name, f"{score.sample_count:,}", *errors, f"{score.coverage:.0%}"])
        best = "Error" if score.rmse <= score.interpolation_rmse else "Linear interpolation"
        highlighted_columns.append(header.index(best))
    return Table(header, rows, highlighted_columns)


def _build_column_section(by_column: dict[str, HoldoutScore]) -> Section:
    text = (
        "Observed values were held out in the pattern of the real gaps, and imputed. Errors are"
        " root mean squares in each column's units."
    )
    return Section("Held-out error by column", text, table=_build_table("Column", by_column))


def _build_length_section(
    scores: Sequence[HoldoutScore], by_column: dict[str, HoldoutScore]
) -> Section:
    has_one_column = len(by_column) == 1
    by_length = {}
    for (low, high), group in sorted(
        _group_scores(scores, attrgetter("min_gap_length", "max_gap_length"))
    ):
        units = [by_column[score.column].interpolation_rmse or 1 for score in group]
        label = f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}"
        by_length[label] = _pool_scores(group, 1.0 if has_one_column else units)
    text = "Gap lengths are in time steps."
    if not has_one_column:
        text += " Each column's errors are divided by its overall error under linear interpolation."
    cards = [_build_error_card(by_length), _build_coverage_card(by_length)]
    return Section("Held-out error by gap length", text, cards, _build_table("Gap", by_length))


def _build_error_card(by_length: dict[str, HoldoutScore]) -> Card:
    figure, axes = create_chart()
    baseline = [score.interpolation_rmse for score in by_length.values()]
    errors = [score.rmse for score in by_length.values()]
    axes.plot(list(by_length), baseline, "o-", color=MUTED_COLOR, label="Linear interpolation")
    axes.plot(list(by_length), errors, "o-", color=ACCENT_COLOR, label="Imputed")
    axes.set(xlabel="Gap length, steps")
    axes.set_ylim(bottom=0)
    axes.tick_params("x", labelsize=8)
    figure.legend(loc="outside upper left", frameon=False, fontsize=8, ncols=2)
    return Card.from_figure("Error", figure, "lower is better")


def _build_coverage_card(by_length: dict[str, HoldoutScore]) -> Card:
    figure, axes = create_chart()
    coverages = [score.coverage for score in by_length.values()]
    axes.axhline(NOMINAL_COVERAGE, color=MUTED_COLOR, linestyle="--", lw=1)
    axes.plot(list(by_length), coverages, "o-", color=ACCENT_COLOR, clip_on=False)
    axes.set(xlabel="Gap length, steps", ylim=(min(0.5, *coverages), 1))
    axes.tick_params("x", labelsize=8)
    axes.yaxis.set_major_formatter("{x:.0%}")
    return Card.from_figure("Coverage", figure, "of the 90% intervals")
