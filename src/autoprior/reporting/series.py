"""Draws series with their estimates and intervals, at a size that is independent of length."""

from typing import Any

import numpy as np
from matplotlib import dates
from numpy import ndarray
from scipy import ndimage

from .page import (
    ACCENT_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    TRUTH_COLOR,
    Card,
    Section,
    Table,
    create_chart,
)
from .scene import MEASURED_LABEL, Scene

BIN_COUNT = 400
"""A series of more than twice this length is drawn as the minimum and maximum of each bin."""
ZOOM_LENGTH = 200
ZOOM_MISSING_FRACTION = 0.7
"""The zoom shows the rows whose missing fraction is nearest to this."""
MAX_PLOTTED_COLUMNS = 8
MAX_BRIEF_COLUMNS = 2
MAX_LISTED_COLUMNS = 500


def draw_column(axes: Any, scene: Scene, column: int, zoom: bool = False) -> None:
    """Draw one column: all its rows or, with `zoom`, `ZOOM_LENGTH` rows around its gaps."""
    all_times = np.arange(len(scene.after)) if scene.sample_times is None else scene.sample_times
    rows = np.argsort(all_times, kind="stable")
    if zoom:
        rows = _select_zoom_rows(scene, rows, column)
    times = all_times[rows]
    if scene.timestamps is not None:
        times = scene.timestamps[rows]
        _format_date_axis(axes)
    estimate = scene.after[rows, column]
    width = 1.3 if zoom else 0.8

    if scene.truth is not None:
        truth = scene.truth[rows, column]
        _draw_line(axes, times, truth, color=TRUTH_COLOR, label="True", lw=width, alpha=0.6)
    if scene.known is None:
        if scene.before is not None and scene.before_label == MEASURED_LABEL:
            measured = scene.before[rows * len(scene.before) // len(all_times), column]
            _draw_line(axes, times, measured, color=MUTED_COLOR, label=MEASURED_LABEL, lw=width)
        _draw_line(axes, times, estimate, color=ACCENT_COLOR, label="Recovered", lw=width)
        return

    known = scene.known[rows, column]
    is_drawn = ndimage.binary_dilation(~known)  # Connect each gap to its observed neighbors.
    if scene.half_width is not None and len(rows) <= 2 * BIN_COUNT:
        half_width = np.where(is_drawn, scene.half_width[rows, column], np.nan)
        low = estimate - half_width
        high = estimate + half_width
        axes.fill_between(
            times, low, high, color=ACCENT_COLOR, alpha=0.18, lw=0, label="90% interval"
        )
    imputed = np.where(is_drawn, estimate, np.nan)
    _draw_line(axes, times, imputed, color=ACCENT_COLOR, label="Imputed", lw=width)
    markers = {"marker": ".", "markersize": 2.5} if len(rows) <= ZOOM_LENGTH else {}
    measured = np.where(known, estimate, np.nan)
    _draw_line(axes, times, measured, color=TEXT_COLOR, label=MEASURED_LABEL, lw=width, **markers)


def get_column_names(scene: Scene) -> list[str]:
    """Return the names of the columns, or "Column 1" and so on if they have none."""
    if scene.column_names:
        return list(scene.column_names)
    return [f"Column {index + 1}" for index in range(scene.after.shape[1])]


def get_column_title(scene: Scene, column: int) -> str:
    """Return a column's name, followed by that of its series if the table has several."""
    name = get_column_names(scene)[column]
    return f"{name}, {scene.series_label}" if scene.series_label else name


def select_plotted_columns(scene: Scene, max_count: int = MAX_PLOTTED_COLUMNS) -> list[int]:
    """Return the indices of the columns with the most imputed values, or else of the first."""
    if scene.known is None:
        return list(range(min(scene.after.shape[1], max_count)))
    imputed_counts = np.sum(~scene.known & np.isfinite(scene.after), 0)
    count = min(max_count, np.count_nonzero(imputed_counts) or 1)
    return sorted(np.argsort(-imputed_counts, kind="stable")[:count])


def list_zoom_modes(scene: Scene) -> list[bool]:
    """Return the `zoom` argument of each chart of a column. Only a long series has a zoom."""
    return [False, True] if len(scene.after) > 2 * ZOOM_LENGTH else [False]


def build_series_sections(scene: Scene, brief: bool) -> list[Section]:
    """Return charts of the columns and, for imputation unless `brief`, a table of their gaps."""
    names = get_column_names(scene)
    columns = select_plotted_columns(scene, MAX_BRIEF_COLUMNS if brief else MAX_PLOTTED_COLUMNS)
    cards = []
    for column in columns:
        for zoom in list_zoom_modes(scene):
            figure, axes = create_chart(2.1)
            draw_column(axes, scene, column, zoom)
            axes.margins(x=0.01)
            axes.locator_params("both" if scene.timestamps is None else "y", nbins=5)
            if column == columns[0]:
                figure.legend(
                    loc="outside upper left", frameon=False, fontsize=8, handlelength=1.2, ncols=4
                )
            caption = "zoom" if zoom else "all time steps"
            cards.append(Card.from_figure(get_column_title(scene, column), figure, caption))
    text = ""
    if len(columns) < len(names):
        selection = "in order" if scene.known is None else "with the most imputed values"
        text = f"Showing {len(columns)} of {len(names)} columns, {selection}."
    sections = [Section("Before and after", text, cards)]
    if scene.known is not None and not brief:
        sections.append(Section("Columns", table=_build_column_table(scene, scene.known, names)))
    return sections


def _format_date_axis(axes: Any) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=8)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    axes.xaxis.get_offset_text().set_fontsize(8)


def _select_zoom_rows(scene: Scene, rows: ndarray, column: int) -> ndarray:
    center = len(rows) // 2
    if scene.known is not None and (is_missing := ~scene.known[rows, column]).any():
        missing_fraction = ndimage.uniform_filter1d(is_missing.astype(float), ZOOM_LENGTH // 2)
        center = int(np.argmin(np.abs(missing_fraction - ZOOM_MISSING_FRACTION)))
    start = max(min(center - ZOOM_LENGTH // 2, len(rows) - ZOOM_LENGTH), 0)
    return rows[start : start + ZOOM_LENGTH]


def _draw_line(axes: Any, times: ndarray, values: ndarray, **style: Any) -> None:
    """Plot `values`, with min-max decimation if there are many."""
    if len(values) > 2 * BIN_COUNT:
        starts = np.linspace(0, len(values), BIN_COUNT, endpoint=False).astype(int)
        extremes = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        times = np.repeat(times[starts], 2)
        values = np.stack(extremes, 1).ravel()
    axes.plot(times, values, **style)


def _build_column_table(scene: Scene, known: ndarray, names: list[str]) -> Table:
    rows = []
    for column, name in enumerate(names[:MAX_LISTED_COLUMNS]):
        values = scene.after[:, column]
        is_missing = ~known[:, column]
        is_imputed = is_missing & np.isfinite(values)
        error_text = ""
        if scene.error_map is not None and is_imputed.any():
            error_text = f"{np.sqrt(np.mean(scene.error_map[is_imputed, column] ** 2)):.3g}"
        std_text = "" if is_missing.all() else f"{values[~is_missing].std():.3g}"
        rows.append([name, f"{is_missing.sum():,}", f"{is_imputed.sum():,}", error_text, std_text])
    return Table(["Column", "Missing", "Imputed", "Expected error", "Standard deviation"], rows)
