"""Draws the README's figure from the demo's synthetic table and test image."""

from dataclasses import replace

import numpy as np
from common import DOCS_DIRECTORY
from matplotlib.figure import Figure

import autoprior
from autoprior.operators import Mask
from autoprior.reporting import images, page, series
from autoprior.simulation.signals import make_sensor_table, make_test_image

HUMIDITY_COLUMN = 1


def draw_imputation(axes):
    """Impute gaps in the synthetic table, and draw one column against its truth."""
    table = make_sensor_table()
    masks = [Mask.random((len(table),), 0.15, block=12, seed=seed) for seed in range(3)]
    known = np.hstack([mask.known for mask in masks])
    result = autoprior.fill(np.where(known, table, np.nan), full_output=True)
    scene = replace(result.scene, truth=table)
    series.draw_column(page.style_axes(axes), scene, HUMIDITY_COLUMN, zoom=True)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0)
    axes.set(xlabel="Hour", ylabel="Humidity")


def draw_inpainting(panels):
    """Inpaint the test image, and draw the input and the result on two axes."""
    image = make_test_image()
    result = autoprior.inpaint(image, ~Mask.random(image.shape[:2], 0.6).known, full_output=True)
    renderings = images.render_images(result.scene).values()
    for axes, title, pixels in zip(panels, ("60% missing", "Repaired"), renderings, strict=True):
        axes.imshow(pixels, interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()


if __name__ == "__main__":
    figure = Figure((11, 2.9), layout="constrained")
    series_axes, *image_panels = figure.subplots(1, 3, width_ratios=[2.3, 1, 1])
    draw_imputation(series_axes)
    draw_inpainting(image_panels)
    figure.savefig(DOCS_DIRECTORY / "demo.png", dpi=100)
