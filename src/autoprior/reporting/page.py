"""The components of an HTML page, and the chart style."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

TEXT_COLOR = "#24292f"
MUTED_COLOR = "#8c959f"
ACCENT_COLOR = "#d1451b"
TRUTH_COLOR = "#1a7f64"
GRID_COLOR = "#eaeef2"
COLOR_CYCLE = (
    "#0b69c7",
    ACCENT_COLOR,
    TRUTH_COLOR,
    "#8250df",
    "#9a6700",
    "#bf3989",
    "#57606a",
    "#1b9aaa",
)
CHART_WIDTH = 4.8
"""In inches: narrow enough to be legible on a phone."""


def encode_data_url(content: bytes, subtype: str) -> str:
    """Return a data URL for an image of the MIME type image/`subtype`."""
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def create_chart(height: float = 2.5) -> tuple[Figure, Any]:
    """Return a figure of `height` inches and its axes, without using pyplot's global state."""
    figure = Figure((CHART_WIDTH, height), layout="constrained")
    return figure, style_axes(figure.add_subplot())


def style_axes(axes: Any) -> Any:
    """Apply the report style to Matplotlib `axes`, and return them."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED_COLOR)
    axes.tick_params(which="both", color=MUTED_COLOR, labelsize=9)
    axes.set_prop_cycle(color=COLOR_CYCLE)
    return axes


@dataclass(frozen=True)
class Card:
    """A captioned image.

    Attributes
    ----------
    title, caption : str
    image_url : str
        A data URL.
    before_url : str
        A second data URL. If it is given, a slider compares the two images.
    is_pixelated : bool
        Whether the browser upscales the images without interpolation.
    """

    title: str
    image_url: str
    before_url: str = ""
    caption: str = ""
    is_pixelated: bool = False

    @classmethod
    def from_figure(cls, title: str, figure: Figure, caption: str = "") -> Self:
        """Render `figure` as SVG."""
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        return cls(title, encode_data_url(buffer.getvalue(), "svg+xml"), caption=caption)


@dataclass(frozen=True)
class Table:
    """Rows of text. `highlighted_columns` is empty, or has one column index for each row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    highlighted_columns: Sequence[int] = ()


@dataclass(frozen=True)
class Section:
    """A heading, followed by a paragraph, a table and cards, each of which is optional."""

    title: str
    text: str = ""
    cards: Sequence[Card] = ()
    table: Table | None = None


@dataclass(frozen=True)
class Page:
    """A report: (label, value) pairs in `summary`, then sections, then the shell command."""

    title: str
    summary: Sequence[tuple[str, str]] = ()
    sections: Sequence[Section] = ()
    command: str = ""

    def render_html(self) -> str:
        """Return a complete document that loads no external resource."""
        return self._render_template(is_document=True)

    def render_fragment(self) -> str:
        """Return HTML for a notebook cell, with styles that are scoped to it."""
        return self._render_template(is_document=False)

    def _render_template(self, is_document: bool) -> str:
        environment = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
        )
        html = environment.get_template("page.html").render(page=self, is_document=is_document)
        return html.encode(errors="replace").decode()  # A file name may hold lone surrogates.
