"""Builds the pages of the `compare`, `transfer` and `sweep` studies."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.prior import format_settings
from .page import ACCENT_COLOR, GRID_COLOR, Card, Page, Section, Table, create_chart
from .protocols import StudyData
from .search import draw_effect

if TYPE_CHECKING:
    from pandas import DataFrame, Series

SCORE_DESCRIPTION = "Mean PSNR in dB and its standard error, on the test examples."
MAX_LABEL_LENGTH = 24


def build_study_page(study: StudyData) -> Page:
    """Return the report of a study: its scores, and the recipes that it tuned."""
    section_builders = {
        "compare": _build_comparison_section,
        "transfer": _build_transfer_section,
        "sweep": _build_sweep_section,
    }
    sections = [section_builders[study.kind](study.table)]
    recipe_rows = [
        [name, member.prior.name, f"{member.steps:,}", format_settings(member.prior)]
        for name, recipe in study.recipes.items()
        for member in recipe.members
    ]
    if recipe_rows:
        table = Table(["Tuned for", "Prior", "Steps", "Settings"], recipe_rows)
        sections.append(Section("Recipes", table=table))
    task_count = study.table.task.nunique() if "task" in study.table else 1
    summary = [("Test examples", str(study.table["count"].max())), ("Tasks", str(task_count))]
    if study.stopped:
        summary.append(("Stopped early", "yes"))
    return Page(f"Study: {study.kind}", summary, sections)


def _format_score(row: Any) -> str:
    if not np.isfinite(row.psnr):
        return "failed"
    if not np.isfinite(row.standard_error):
        return f"{row.psnr:.2f}"
    return f"{row.psnr:.2f} ± {row.standard_error:.2f}"


def _build_score_table(scores: DataFrame, column: str) -> Table:
    """Pivot `scores` to one row for each task and one column for each value of `column`."""
    groups = [group for _, group in scores.groupby("task", sort=False)]
    rows = [[group.task.iloc[0], *map(_format_score, group.itertuples())] for group in groups]
    best_columns = [1 + int(np.argmax(group.psnr.fillna(-np.inf))) for group in groups]
    return Table(["Task", *groups[0][column]], rows, best_columns)


def _build_comparison_section(scores: DataFrame) -> Section:
    cards = []
    for task, group in scores.groupby("task", sort=False):
        figure, axes = create_chart(0.8 + 0.28 * len(group))
        axes.errorbar(group.psnr, range(len(group)), xerr=group.standard_error, fmt="o")
        axes.set_yticks(range(len(group)), group.method.str[:MAX_LABEL_LENGTH], parse_math=False)
        axes.set(xlabel="PSNR, dB", ylim=(len(group) - 0.5, -0.5))
        axes.grid(axis="y", color=GRID_COLOR)
        cards.append(Card.from_figure(str(task), figure))
    table = _build_score_table(scores, "method")
    return Section("Method comparison", SCORE_DESCRIPTION, cards, table)


def _build_transfer_section(scores: DataFrame) -> Section:
    tasks = scores.task.unique()
    psnr = scores.psnr.to_numpy().reshape(len(tasks), -1)
    losses = np.diag(psnr)[:, None] - psnr
    max_loss = max(np.nan_to_num(losses).max(), 1)
    figure, axes = create_chart(4)
    # The dark end of the color map is unused, so that the labels stay legible.
    axes.imshow(losses, cmap="Oranges", vmin=0, vmax=1.5 * max_loss)
    font_size = min(10, 64 / len(tasks))
    for (row, column), loss in np.ndenumerate(losses):
        axes.text(column, row, f"{loss:.1f}", ha="center", va="center", size=font_size)
    axes.set_xticks(range(len(tasks)), tasks, rotation=45, ha="right")
    axes.set_yticks(range(len(tasks)), tasks)
    axes.set(xlabel="Tuned for", ylabel="Tested on")
    card = Card.from_figure("Transfer loss", figure, "dB below the recipe tuned for the test task")
    text = f"{SCORE_DESCRIPTION} Each column is the recipe that was tuned for that task."
    return Section("Transfer between tasks", text, [card], _build_score_table(scores, "tuned_for"))


def _build_sweep_section(scores: DataFrame) -> Section:
    rows = []
    cards = []
    for name, group in scores.groupby("hyperparameter", sort=False):
        values = group.value.tolist()
        psnr = group.psnr.to_numpy()
        is_recipe_value = group.chosen.to_numpy()
        figure, axes = create_chart(2)
        draw_effect(axes, values, psnr.tolist())
        positions = np.asarray(axes.lines[0].get_xdata())
        axes.plot(
            positions[is_recipe_value], psnr[is_recipe_value], "o", color=ACCENT_COLOR, zorder=3
        )
        axes.set(ylabel="PSNR, dB", ylim=_compute_axis_limits(scores.psnr))
        cards.append(Card.from_figure(str(name), figure))
        recipe_value = "".join(map(str, group.value[is_recipe_value]))
        best_value = values[np.argmax(np.nan_to_num(psnr, nan=-np.inf))]
        rows.append([str(name), f"{group.effect.iloc[0]:.2f} dB", recipe_value, str(best_value)])
    table = Table(["Hyperparameter", "Effect", "Recipe value", "Best value"], rows)
    text = (
        "One hyperparameter is varied at a time. Its effect is the range of the mean PSNR, and the"
        " red point is the recipe's value."
    )
    return Section("Hyperparameter sensitivity", text, cards, table)


def _compute_axis_limits(psnr: Series) -> tuple[float, float] | None:
    margin = 0.08 * (psnr.max() - psnr.min()) + 0.01
    return (psnr.min() - margin, psnr.max() + margin) if np.isfinite(margin) else None
