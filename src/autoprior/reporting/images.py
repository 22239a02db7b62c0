"""Draws images at a resolution that bounds the page size. Masked pixels are never drawn."""

import io
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from PIL import Image
from scipy import ndimage

from .page import CHART_WIDTH, Card, Section, create_chart, encode_data_url
from .scene import BACK_PROJECTION_LABEL, Scene

MAX_IMAGE_SIZE = 900
MAX_ERROR_MAP_SIZE = 512
ZOOM_SIZE = 256
ZOOM_SEARCH_STRIDE = 4
MAX_PNG_BYTES = 500_000
"""An image whose PNG is larger is embedded as JPEG."""
JPEG_QUALITY = 85
DISPLAY_QUANTILES = (0.001, 0.999)
"""The quantiles of the estimate that are drawn as black and white."""
ERROR_DISPLAY_QUANTILE = 0.995
MASK_COLORS = {"pink": (255, 0, 200), "black": (0, 0, 0)}
MAX_PINK_FRACTION = 0.25
"""A larger masked fraction is drawn in black, because pink would dominate the image."""


class ErrorImage(NamedTuple):
    """A title and the (height, width) RMS error over the channels."""

    title: str
    values: ndarray


def render_images(scene: Scene) -> dict[str, ndarray]:
    """Return the input and the estimate by title, as (height, width, 3) uint8 in one range.

    Masked pixels of the input are overwritten with a solid color.
    """
    stride = 1 + max(scene.after.shape) // MAX_IMAGE_SIZE
    low, high = np.quantile(scene.after[::stride, ::stride], DISPLAY_QUANTILES)
    images = {}
    if scene.before is not None:
        before = _resize_nearest(_convert_to_rgb(scene.before, low, high), scene.after.shape[:2])
        if scene.known is not None:
            before[~scene.known.all(-1)] = MASK_COLORS[_select_mask_color(scene.known)]
        images[scene.before_label] = before
    images["Recovered"] = _convert_to_rgb(scene.after, low, high)
    return images


def compute_error_image(scene: Scene) -> ErrorImage | None:
    """Return the true error, the expected error or the change, whichever is first available."""
    has_mask = scene.known is not None
    # The estimate minus the reference would reveal what a user's mask hides.
    if scene.truth is not None and (scene.is_simulated or not has_mask):
        title, errors = "True error", scene.after - scene.truth
    elif scene.error_map is not None:
        title, errors = "Expected error", scene.error_map
    elif scene.before is None or has_mask or scene.before_label == BACK_PROJECTION_LABEL:
        return None
    else:
        before = _resize_nearest(scene.before, scene.after.shape[:2])
        title, errors = "Difference", scene.after - before
    squared_errors = np.square(np.nan_to_num(errors), dtype=np.float32)
    return ErrorImage(title, np.sqrt(np.mean(squared_errors, -1)))


def draw_error_image(axes: Any, values: ndarray) -> None:
    """Draw (height, width) errors with a color bar."""
    stride = -(-max(values.shape) // MAX_ERROR_MAP_SIZE)
    # Max pooling keeps a thin scratch visible.
    for axis in (0, 1):
        values = np.maximum.reduceat(values, np.arange(0, values.shape[axis], stride), axis)
    high = np.quantile(values[values > 0], ERROR_DISPLAY_QUANTILE) if values.any() else 1
    image = axes.imshow(values, cmap="magma", vmin=0, vmax=high, interpolation="nearest")
    axes.set_axis_off()
    axes.figure.colorbar(image, ax=axes, shrink=0.8).outline.set_visible(False)


def build_image_sections(scene: Scene, brief: bool) -> list[Section]:
    """Return the comparison, the error image and, for a large image unless `brief`, a zoom."""
    images = render_images(scene)
    height, width, _ = scene.after.shape
    caption = f"{width} by {height}"
    if scene.known is not None:
        caption += f", masked pixels in {_select_mask_color(scene.known)}"
    cards = [_build_comparison_card(images, caption)]
    if error_image := compute_error_image(scene):
        figure, axes = create_chart(float(np.clip(CHART_WIDTH * height / width, 1.5, 6)))
        draw_error_image(axes, error_image.values)
        cards.append(Card.from_figure(error_image.title, figure, "in the image's units"))
    if max(height, width) > 2 * ZOOM_SIZE and not brief:
        window = _find_zoom_window(scene)
        crops = {title: pixels[window] for title, pixels in images.items()}
        cards.append(_build_comparison_card(crops, "zoom"))
    return [Section("Before and after", cards=cards)]


def _build_comparison_card(images: dict[str, ndarray], caption: str) -> Card:
    *before, after = images.values()
    return Card(
        title=" | ".join(images),
        image_url=_encode_image_url(after),
        before_url=_encode_image_url(before[0]) if before else "",
        caption=caption,
        is_pixelated=max(after.shape[:2]) <= ZOOM_SIZE,
    )


def _select_mask_color(known: ndarray) -> str:
    return "pink" if 1 - known.mean() < MAX_PINK_FRACTION else "black"


def _convert_to_rgb(x: ndarray, low: float, high: float) -> ndarray:
    if x.shape[-1] != 3:
        x = x.mean(-1, keepdims=True)
    levels = np.clip((x - low) * (255 / ((high - low) or 1)), 0, 255).astype(np.uint8)
    return np.repeat(levels, 3 // levels.shape[-1], -1)


def _resize_nearest(x: ndarray, shape: tuple[int, ...]) -> ndarray:
    rows, columns = (np.arange(size) * x.shape[axis] // size for axis, size in enumerate(shape))
    return x[np.ix_(rows, columns)]


def _encode_image_url(pixels: ndarray) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((MAX_IMAGE_SIZE, MAX_IMAGE_SIZE), Image.Resampling.BOX)
    png = io.BytesIO()
    image.save(png, "PNG", compress_level=3)
    if png.tell() <= MAX_PNG_BYTES:
        return encode_data_url(png.getvalue(), "png")
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=JPEG_QUALITY)
    return encode_data_url(jpeg.getvalue(), "jpeg")


def _find_zoom_window(scene: Scene) -> tuple[slice, ...]:
    """Return the window with the most masked pixels or, without a mask, the most contrast."""
    subsample = np.s_[::ZOOM_SEARCH_STRIDE, ::ZOOM_SEARCH_STRIDE]
    if scene.known is None:
        saliency = np.abs(ndimage.laplace(scene.after[subsample].mean(-1)))
    else:
        saliency = (~scene.known[subsample].all(-1)).astype(float)
    density = ndimage.uniform_filter(saliency, ZOOM_SIZE // ZOOM_SEARCH_STRIDE, mode="constant")
    center = ZOOM_SEARCH_STRIDE * np.array(np.unravel_index(density.argmax(), density.shape))
    starts = np.minimum(center - ZOOM_SIZE // 2, np.subtract(scene.after.shape[:2], ZOOM_SIZE))
    return tuple(slice(start, start + ZOOM_SIZE) for start in starts.clip(0))
