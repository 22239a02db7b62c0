"""Builds the pages of a recovery, a tuning and a flow's training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from .holdout import build_holdout_sections
from .overview import build_overview_sections
from .page import ACCENT_COLOR, Card, Page, Section, create_chart
from .protocols import ResultData, TuningData
from .residuals import build_noise_sections
from .search import build_effect_sections, build_ensemble_section, build_progress_sections

MAX_PLOTTED_TRAJECTORIES = 40
MAX_PLOTTED_SERIES = 5
MOSAIC_ROWS = 4
MOSAIC_COLUMNS = 8


def build_result_page(
    result: ResultData,
    title: str = "Recovery",
    extra_summary: Sequence[tuple[str, str]] = (),
    brief: bool = False,
) -> Page:
    """Return the report of a recovery.

    Parameters
    ----------
    result : Result
    title : str
    extra_summary : sequence of (str, str)
        (label, value) pairs to append to the summary.
    brief : bool
        Whether to omit the zoom and the search charts, as for a notebook cell.
    """
    sections = build_overview_sections(result.scene, brief)
    sections += build_noise_sections(result, brief)
    if not brief:
        sections += build_holdout_sections(result.holdout_scores)
    if result.recipe.members and result.beta is None:
        sections.append(build_ensemble_section(result.recipe, _describe_selection(result)))
    if result.trajectory is not None:
        sections.append(_build_trajectory_section(result.trajectory))
    if not brief:
        sections += build_progress_sections(
            result.trials, result.recipe.score, result.baseline_score, "Score, dB"
        )
        sections += build_effect_sections(result.trials, "dB")
    return Page(title, [*_summarize_result(result), *extra_summary], sections)


def build_tuning_page(tuning: TuningData, title: str = "Tuning") -> Page:
    """Return the report of a search on clean examples."""
    summary = [
        (f"Mean {tuning.metric}", f"{tuning.recipe.score:.4g}"),
        ("Examples", str(tuning.examples)),
        ("Candidates", f"{tuning.candidates:,}"),
    ]
    sections = [
        *build_overview_sections(replace(tuning.scene, is_simulated=True), brief=True),
        build_ensemble_section(tuning.recipe, "Candidates were scored on the clean examples."),
        Section("Generalization", tuning.describe_generalization()),
        *build_progress_sections(tuning.trials, tuning.recipe.score, None, tuning.metric),
        *build_effect_sections(tuning.trials, tuning.metric),
    ]
    return Page(title, summary, sections)


def build_training_page(
    history: Mapping[str, Any], batches: Mapping[str, ndarray], title: str
) -> Page:
    """Return the report of a flow's training.

    Parameters
    ----------
    history : mapping
        "curve" holds (step, validation bits per dimension) pairs, and "bits" the flow's value.
        "step" and "steps" are the completed and the planned number of steps.
    batches : mapping of str to ndarray
        Signals of shape (count, *signal shape, channels), by title. Images are drawn in the range
        of the first batch.
    title : str
    """
    summary = [
        ("Bits per dimension", f"{history['bits']:.3f}"),
        ("Steps", f"{history['step']:,} of {history['steps']:,}"),
    ]
    first_batch = next(iter(batches.values()))
    sample_cards = [_build_batch_card(name, batch, first_batch) for name, batch in batches.items()]
    figure, axes = create_chart()
    axes.plot(*np.transpose(history["curve"]), ".-")
    axes.set(xlabel="Step", ylabel="Bits per dimension")
    loss_card = Card.from_figure("Validation loss", figure, "lower is better")
    sections = [Section("Samples", cards=sample_cards), Section("Training", cards=[loss_card])]
    return Page(title, summary, sections)


def _summarize_result(result: ResultData) -> list[tuple[str, str]]:
    scene = result.scene
    summary = []
    if scene and scene.series_label:
        summary.append(("Series shown", scene.series_label))
    if scene and scene.known is not None:
        summary.append(("Missing", f"{1 - scene.known.mean():.1%}"))
    if len(result.noise_descriptions) == 1:
        summary.append(("Noise std", f"{result.noise_descriptions[0].rms_std:.3g}"))
    elif len(result.noise) == 1 and not (result.noise[0].gain or result.noise[0].speckle):
        summary.append(("Noise std", f"{result.noise[0].std:.3g}"))
    # The columns of a table have different units, so their errors are listed separately.
    is_table = scene is not None and scene.ndim == 1 and scene.after.shape[1] > 1
    if result.expected_error is not None and (result.noise or not is_table):
        summary.append(("Expected error", f"{result.expected_error:.3g}"))
    if result.checks:
        passed_count = sum(check.passed for check in result.checks)
        summary.append(("Checks passed", f"{passed_count} of {len(result.checks)}"))
    if result.criterion and result.trials:
        summary.append(("Candidates", f"{len({trial.prior for trial in result.trials}):,}"))
    if (gain := _compute_gain(result)) is not None:
        summary.append((f"Gain over {_get_baseline_name(result)}", f"{gain:+.2f} dB"))
    if result.beta is not None:
        summary.append(("Regularization weight", f"{result.beta:.3g}"))
    if result.stopped:
        summary.append(("Stopped early", "yes"))
    return summary


def _describe_selection(result: ResultData) -> str:
    sentences = []
    if not result.trials:
        sentences.append("The recipe was given, or was selected on another signal.")
    elif result.criterion:
        sentences.append(f"Candidates were scored on {result.criterion}.")
    if (gain := _compute_gain(result)) is not None:
        sentences.append(
            f"The validation error of {_get_baseline_name(result)} was {10 ** (gain / 20):.3g}"
            " times that of this ensemble."
        )
    if result.expected_error is None and result.error_note:
        sentences.append(f"The expected error is unknown, because {result.error_note}.")
    return " ".join(sentences)


def _compute_gain(result: ResultData) -> float | None:
    """Return the validation score of the recipe minus that of the baseline, in dB."""
    if result.recipe.score is None or result.baseline_score is None:
        return None
    return result.recipe.score - result.baseline_score


def _get_baseline_name(result: ResultData) -> str:
    if result.scene and result.scene.known is not None and not result.noise:
        return "interpolation"
    return "zero filling" if result.baseline_error else "smoothing"


def _build_trajectory_section(trajectory: ndarray) -> Section:
    """Plot PANOM's weights, of shape (updates, patches)."""
    patch_count = trajectory.shape[1]
    weights = trajectory[:, :: 1 + patch_count // MAX_PLOTTED_TRAJECTORIES]
    figure, axes = create_chart()
    axes.semilogy(weights, color=ACCENT_COLOR, lw=1.2, alpha=max(weights.shape[1] ** -0.5, 0.25))
    axes.set(xlabel="Update", ylabel="beta")
    axes.yaxis.set_major_formatter("{x:g}")
    is_about_one_decade = weights.max() < 12 * weights.min()
    axes.yaxis.set_minor_formatter("{x:.2g}" if is_about_one_decade else "")
    caption = "one line for each patch" if patch_count > 1 else ""
    text = (
        "The regularization weight was adapted during the fit, until the fit's statistic matched"
        " the reference value that was calibrated on clean examples."
    )
    return Section("PANOM", text, [Card.from_figure("Regularization weight", figure, caption)])


def _build_batch_card(title: str, batch: ndarray, range_batch: ndarray) -> Card:
    """Draw series as lines, or images as a mosaic in the value range of `range_batch`."""
    figure, axes = create_chart()
    _, *shape, channel_count = batch.shape
    if len(shape) == 1:
        axes.plot(batch[:MAX_PLOTTED_SERIES, :, 0].T, lw=1)
        return Card.from_figure(title, figure)
    tiles = np.resize(batch, (MOSAIC_ROWS, MOSAIC_COLUMNS, *shape, channel_count))
    mosaic = tiles.swapaxes(1, 2).reshape(MOSAIC_ROWS * shape[0], -1, channel_count)
    mosaic = np.clip((mosaic - range_batch.min()) / np.ptp(range_batch), 0, 1)
    axes.imshow(mosaic if channel_count == 3 else mosaic.mean(-1), cmap="gray", vmin=0, vmax=1)
    axes.set_axis_off()
    return Card.from_figure(title, figure)
