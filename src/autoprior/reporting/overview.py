"""Shows a series, an image or a volume's middle slice, as page sections or as one figure."""

from matplotlib.figure import Figure

from . import images, series
from .page import Section, style_axes
from .scene import Scene


def build_overview_sections(scene: Scene | None, brief: bool = False) -> list[Section]:
    """Return the sections that show `scene`. `brief` limits them to the size of a notebook cell."""
    if scene is None:
        return []
    if scene.ndim == 1:
        return series.build_series_sections(scene, brief)
    return images.build_image_sections(scene.select_displayed_slice(), brief)


def plot_overview(scene: Scene) -> Figure:
    """Return a figure of `scene` that is registered with pyplot, so `pyplot.show()` shows it."""
    from matplotlib import pyplot  # Reports do not need its global state.

    figure = pyplot.figure(layout="constrained")
    if scene.ndim == 1:
        _draw_series_overview(figure, scene)
    else:
        _draw_image_overview(figure, scene.select_displayed_slice())
    return figure


def _draw_image_overview(figure: Figure, scene: Scene) -> None:
    rendered = images.render_images(scene)
    error_image = images.compute_error_image(scene)
    panel_count = len(rendered) + (1 if error_image else 0)
    figure.set_size_inches(3.6 * panel_count, 3.8)
    for number, (title, pixels) in enumerate(rendered.items(), 1):
        axes = figure.add_subplot(1, panel_count, number, title=title)
        axes.imshow(pixels)
        axes.set_axis_off()
    if error_image:
        axes = figure.add_subplot(1, panel_count, panel_count, title=error_image.title)
        images.draw_error_image(axes, error_image.values)


def _draw_series_overview(figure: Figure, scene: Scene) -> None:
    columns = series.select_plotted_columns(scene)
    zoom_modes = series.list_zoom_modes(scene)
    figure.set_size_inches(10, 0.6 + 1.7 * len(columns))
    axes_grid = figure.subplots(len(columns), len(zoom_modes), squeeze=False)
    for axes_row, column in zip(axes_grid, columns, strict=True):
        for axes, zoom in zip(axes_row, zoom_modes, strict=True):
            series.draw_column(style_axes(axes), scene, column, zoom)
        title = series.get_column_title(scene, column)
        axes_row[0].set_title(title, loc="left", fontsize=10, parse_math=False)
    handles, labels = axes_grid[0, -1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=4, frameon=False)
