"""The report's section on denoising: the noise model, the checks and the signed residual."""

import numpy as np
from numpy import ndarray

from .noise import describe_noise_models, format_outcome
from .page import ACCENT_COLOR, CHART_WIDTH, MUTED_COLOR, Card, Section, Table, create_chart
from .protocols import ResultData
from .scene import Scene

MAX_RESIDUAL_SIZE = 512
"""A larger image is cropped, since downscaling would average the noise away."""
DISPLAY_QUANTILE = 0.995
MAX_LAG = 8


def build_noise_sections(result: ResultData, brief: bool) -> list[Section]:
    """Return the sections for whichever of a noise model, a residual and checks `result` has."""
    sections = []
    scene = result.scene
    if result.noise and scene and scene.ndim > 1:
        lines = describe_noise_models(
            result.noise, result.noise_descriptions, result.is_offset_known
        )
        names = ["all"] if len(lines) == 1 else [str(index + 1) for index in range(len(lines))]
        table = Table(["Channel", "Model"], list(zip(names, lines, strict=True)))
        cards = [] if brief else _build_residual_cards(scene.select_displayed_slice())
        sections.append(Section("Noise", cards=cards, table=table))
    if result.checks:
        rows = [(check.name, format_outcome(check), check.detail) for check in result.checks]
        sections.append(Section("Checks", table=Table(["Check", "Outcome", "Detail"], rows)))
    return sections


def compute_autocorrelation(residual: ndarray, axis: int) -> ndarray:
    """Return the autocorrelation of (height, width, channels) along `axis`, from lag 0."""
    values = np.moveaxis(residual - residual.mean((0, 1)), axis, 0)
    lags = range(min(MAX_LAG + 1, len(values)))
    covariances = np.array([np.mean(values[lag:] * values[: len(values) - lag]) for lag in lags])
    return covariances / (covariances[0] or 1)


def _build_residual_cards(scene: Scene) -> list[Card]:
    if scene.before is None:
        return []
    starts = (max(size - MAX_RESIDUAL_SIZE, 0) // 2 for size in scene.after.shape[:2])
    window = tuple(slice(start, start + MAX_RESIDUAL_SIZE) for start in starts)
    residual = np.subtract(scene.before[window], scene.after[window], dtype=float)
    if scene.known is not None:
        residual *= scene.known[window]
    height, width, channel_count = residual.shape
    caption = "input minus output"
    if channel_count > 1:
        caption += ", mean of the channels"
    if residual.shape != scene.after.shape:
        caption += f", central {width} by {height}"

    plane = residual.mean(-1)
    limit = np.quantile(np.abs(plane), DISPLAY_QUANTILE) or np.abs(plane).max() or 1
    figure, axes = create_chart(float(np.clip(CHART_WIDTH * height / width, 1.5, 4)))
    image = axes.imshow(plane, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="none")
    axes.set_axis_off()
    figure.colorbar(image, ax=axes, shrink=0.8).outline.set_visible(False)
    return [Card.from_figure("Residual", figure, caption), _build_autocorrelation_card(residual)]


def _build_autocorrelation_card(residual: ndarray) -> Card:
    figure, axes = create_chart()
    axes.axhline(0, color=MUTED_COLOR, lw=0.8)
    axes.plot(compute_autocorrelation(residual, 1), ".-", label="Horizontal")
    axes.plot(compute_autocorrelation(residual, 0), ".--", color=ACCENT_COLOR, label="Vertical")
    axes.set(xlabel="Lag, pixels", ylabel="Correlation")
    axes.legend(frameon=False)
    return Card.from_figure("Its autocorrelation", figure, "0 beyond lag 0 for white noise")
