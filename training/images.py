"""The image simulator. ``python -m training.images DIRECTORY`` writes shards of clean images.

The literals in the generators are the parameters of the image distribution. They were set from
general knowledge of photographs and micrographs, and not fitted to any real image.
"""

import argparse
import multiprocessing
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from .painting import (
    ELLIPSE,
    FRACTAL_TEXTURE_COUNT,
    MAX_VERTEX_COUNT,
    POLYGON,
    RECTANGLE,
    SHAPE_DTYPE,
    TEXTURE_SIZE,
    paint_shapes,
    warp_image,
)
from .textures import (
    accumulate_points,
    draw_log_uniform,
    make_filaments,
    make_fractal_noise,
    make_texture_bank,
    make_voronoi_cells,
    render_text,
    standardize_texture,
)

IMAGE_SIZE = TEXTURE_SIZE
# Shapes are painted at twice the resolution, for antialiasing.
CANVAS_SIZE = 2 * IMAGE_SIZE
TEXTURE_BANK_SIZE = 56
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# Directions of log colour, scaled by their std: orange to blue, and green to magenta.
CHROMA_AXES = np.array([[0.8, 0.05, -1.0], [-0.35, 0.4, -0.35]])


class Scene:
    """A canvas with the palette, lighting and style that its objects have in common."""

    def __init__(self, rng, textures):
        self.rng = rng
        self.textures = textures
        self.canvas = np.zeros((CANVAS_SIZE, CANVAS_SIZE, 3), np.float32)
        self.saturation = draw_log_uniform(rng, 0.12, 1.0)
        self.palette = rng.normal(0, 1, (rng.integers(2, 7), 2)) + rng.normal([0.4, 0.1], 0.5)
        self.brightness, self.contrast = rng.normal(-0.05, 0.4), rng.uniform(0.7, 1.6)
        self.texture_contrast = draw_log_uniform(rng, 0.04, 0.3)
        self.light_angle = rng.uniform(0, 2 * np.pi)
        self.angle = rng.choice([0, rng.normal(0, 0.06), rng.uniform(0, np.pi)])
        self.rectilinearity = rng.beta(0.6, 0.9)

    def draw_colors(self, count):
        """Draw RGB colours around the palette's hues."""
        rng = self.rng
        chroma = self.palette[rng.integers(len(self.palette), size=count)]
        chroma = (chroma + rng.normal(0, 0.25, (count, 2))) * rng.uniform(0.1, 1.2, (count, 1))
        luma = 1 / (1 + np.exp(-rng.normal(self.brightness, self.contrast, (count, 1))))
        tint = np.exp(self.saturation * (1.2 - luma) * (chroma @ CHROMA_AXES))
        return np.minimum(luma * tint / (tint @ LUMA_WEIGHTS)[:, None], 1.05)

    def _draw_gains(self, amplitudes, chroma_std):
        chroma = self.rng.normal(0, chroma_std, (len(amplitudes), 2)) @ CHROMA_AXES
        return amplitudes[:, None] * (1 + chroma * (0.3 + self.saturation))

    def draw_shapes(self, radii):
        """Draw independent shapes with the given major `radii`, anywhere on the canvas."""
        rng, count = self.rng, len(radii)

        def draw_mask(probability):
            return rng.random(count) < probability

        shapes = np.zeros(count, SHAPE_DTYPE)
        is_rectangle = draw_mask(self.rectilinearity)
        is_organic = ~is_rectangle
        shapes["kind"] = np.where(is_rectangle, RECTANGLE, rng.choice([ELLIPSE, POLYGON], count))
        shapes["x"], shapes["y"] = rng.uniform(-0.05, 1.05, (2, count)) * CANVAS_SIZE
        shapes["radius"] = radii
        aspects = np.where(
            draw_mask(0.25), draw_log_uniform(rng, 0.01, 0.25, count), rng.uniform(0.25, 1, count)
        )
        shapes["aspect"] = np.maximum(aspects, 0.5 / radii)
        aligned_angles = self.angle + rng.integers(2, size=count) * np.pi / 2
        shapes["angle"] = np.where(
            is_rectangle & draw_mask(0.75), aligned_angles, rng.uniform(0, 2 * np.pi, count)
        )
        shapes["bend"] = rng.normal(0, 0.25, count) * is_organic * draw_mask(0.6)
        shapes["taper"] = rng.uniform(-0.7, 0.7, count) * draw_mask(0.3)
        shapes["vertex_count"] = rng.integers(3, MAX_VERTEX_COUNT + 1, count)
        vertices = np.arange(MAX_VERTEX_COUNT) + rng.uniform(0, 0.7, (count, MAX_VERTEX_COUNT))
        shapes["normal_angles"] = 2 * np.pi * vertices / shapes["vertex_count"][:, None]
        minor_radii = radii * shapes["aspect"]
        roughness = np.minimum(minor_radii * draw_log_uniform(rng, 0.03, 0.4, count), 18)
        shapes["roughness"] = roughness * is_organic * draw_mask(0.55)
        shapes["roughness_frequency"] = draw_log_uniform(rng, 0.5, 5, count) / (roughness + 2)
        shapes["stroke_width"] = draw_log_uniform(rng, 0.5, 4, count) * draw_mask(0.05)
        soft_edges = 1 + np.minimum(minor_radii, 30) * draw_log_uniform(rng, 0.05, 1, count)
        shapes["softness"] = np.where(draw_mask(0.2), soft_edges, rng.uniform(0.7, 1.5, count))
        shapes["opacity"] = np.where(draw_mask(0.15), rng.uniform(0.15, 0.8, count), 1)
        shapes["color"] = self.draw_colors(count)
        shapes["gradient"] = rng.laplace(0, 0.1, (count, 2))
        shapes["dome"] = rng.exponential(0.35, count) * draw_mask(0.5) * (1 - 0.7 * is_rectangle)
        shapes["rim"] = rng.normal(-0.2, 0.6, count) * draw_mask(0.2)
        shapes["rim_width"] = draw_log_uniform(rng, 1.5, 7, count)
        shapes["shadow"] = rng.uniform(0.2, 0.9, count) * draw_mask(0.35)
        shapes["shadow_width"] = 2 + np.minimum(minor_radii, 40) * rng.uniform(0.05, 0.8, count)
        shapes["light_angle"] = self.light_angle
        shapes["texture_index"] = rng.integers(len(self.textures), size=count)
        frequencies = draw_log_uniform(rng, 0.3, 1.1, (count, 1))
        shapes["texture_frequency"] = frequencies * rng.lognormal(0, 0.15, (count, 2))
        shapes["texture_offset"] = rng.uniform(0, TEXTURE_SIZE, (count, 2))
        contrasts = np.minimum(self.texture_contrast * rng.lognormal(0, 0.8, count), 0.6)
        shapes["texture_gain"] = self._draw_gains(
            np.where(draw_mask(0.3), 0.1, 1) * contrasts, 0.35
        )
        shapes["texture_warp"] = rng.exponential(3, count) * is_organic * draw_mask(0.5)
        shapes["perspective"] = rng.normal(0, 0.15, count) * draw_mask(0.5)
        shapes["mottle_frequency"] = draw_log_uniform(rng, 0.08, 0.5, count)
        shapes["mottle_gain"] = self._draw_gains(draw_log_uniform(rng, 0.005, 0.15, count), 0.7)
        return shapes

    def draw_background(self):
        """Draw one rectangle that covers the canvas."""
        shapes = self.draw_shapes(np.array([0.8 * CANVAS_SIZE]))
        shapes["x"] = shapes["y"] = CANVAS_SIZE / 2
        shapes["kind"], shapes["aspect"], shapes["opacity"] = RECTANGLE, 1, 1
        for field in ("bend", "taper", "roughness", "stroke_width", "dome", "rim", "shadow"):
            shapes[field] = 0
        return shapes

    def draw_large_objects(self):
        """Draw a few shapes of about the size of a training crop."""
        return self.draw_shapes(draw_log_uniform(self.rng, 50, 330, self.rng.integers(2, 8)))

    def draw_dead_leaves(self):
        """Draw shapes whose radii follow a power law, optionally gathered around one point."""
        rng = self.rng
        count = int(draw_log_uniform(rng, 20, 700))
        radii = draw_log_uniform(rng, 3, 14) * rng.random(count) ** (-1 / rng.uniform(1.1, 2))
        shapes = self.draw_shapes(np.minimum(radii, 160))
        if rng.random() < 0.65:
            self._gather_shapes(shapes)
        return shapes

    def _gather_shapes(self, shapes):
        for axis in "xy":
            center, spread = self.rng.uniform(0, CANVAS_SIZE), self.rng.uniform(35, 170)
            shapes[axis] = center + spread * self.rng.uniform(-1, 1, (2, len(shapes))).sum(0)

    def draw_cluster(self):
        """Draw many variations of one shape: foliage, grass, fur or gravel."""
        rng = self.rng
        radius = draw_log_uniform(rng, 3, 45)
        prototype = self.draw_shapes(np.array([radius]))
        if radius > 10 and rng.random() < 0.45:
            prototype["aspect"], prototype["roughness"] = rng.uniform(0.5, 2.5) / radius, 0
            prototype["shadow_width"], prototype["softness"] = 3, 1
        area = radius**2 * prototype["aspect"][0] + 4 * radius
        count = int(np.clip(draw_log_uniform(rng, 5e3, 9e4) / area, 5, 3000))
        shapes = np.repeat(prototype, count)
        self._gather_shapes(shapes)
        shapes["radius"] *= rng.lognormal(0, rng.uniform(0.1, 0.5), count)
        shapes["angle"] += rng.normal(0, draw_log_uniform(rng, 0.05, 3), count)
        shapes["angle"] += rng.normal(0, 0.004) * shapes["x"] + rng.normal(0, 0.004) * shapes["y"]
        shapes["bend"] += rng.normal(0, 0.1, count)
        shapes["color"] *= self._draw_color_variation(count, rng.uniform(0.1, 0.55))
        shapes["texture_offset"] = rng.uniform(0, TEXTURE_SIZE, (count, 2))
        return shapes

    def _draw_color_variation(self, count, std):
        return np.exp(self._draw_gains(self.rng.normal(-0.3 * std, std, count), 0.3))

    def draw_lattice(self):
        """Draw copies of one shape on a grid in perspective: windows, railings or stairs."""
        rng = self.rng
        radius = draw_log_uniform(rng, 3, 130)
        prototype = self.draw_shapes(np.array([radius]))
        if radius > 25:
            prototype["aspect"] = draw_log_uniform(rng, 0.6, 9) / radius
            prototype["roughness"], prototype["softness"], prototype["shadow_width"] = 0, 1, 4
        periods = np.array([radius, radius * prototype["aspect"][0] + 1]) * rng.uniform(2.2, 4.5, 2)
        counts = np.ceil(rng.uniform(40, 380, 2) / periods).astype(int)
        u, v = (np.indices(counts).reshape(2, -1) - counts[:, None] // 2) * periods[:, None]
        scales = 1 / np.clip(1 + rng.normal(0, 0.0008, 2) @ np.stack([u, v]), 0.5, 2)
        positions = (u + rng.normal(0, 0.15) * v + 1j * v) * scales
        positions *= np.exp(1j * prototype["angle"][0])
        shapes = np.repeat(prototype, len(u))
        jitter = rng.choice([0, 0.5]) * rng.normal(size=(2, len(u)))
        shapes["x"] += positions.real + jitter[0]
        shapes["y"] += positions.imag + jitter[1]
        shapes["radius"] *= scales
        shapes["color"] *= self._draw_color_variation(len(u), draw_log_uniform(rng, 0.02, 0.3))
        return shapes

    def draw_assembly(self):
        """Draw one object with smaller parts that share its orientation: a manufactured thing."""
        rng = self.rng
        radius, count = draw_log_uniform(rng, 40, 220), rng.integers(4, 40)
        shapes = self.draw_shapes(radius * np.append(1, draw_log_uniform(rng, 0.05, 0.9, count)))
        body, parts = shapes[0], shapes[1:]
        u = rng.uniform(-1, 1, count) * (radius - parts["radius"])
        v = rng.uniform(-1, 1, count) * radius * body["aspect"]
        positions = (u + 1j * v) * np.exp(1j * body["angle"])
        parts["x"], parts["y"] = body["x"] + positions.real, body["y"] + positions.imag
        parts["angle"] = body["angle"] + (rng.random(count) < 0.3) * np.pi / 2
        parts["aspect"] = np.maximum(parts["aspect"] * rng.uniform(0.2, 1), 0.5 / parts["radius"])
        parts["roughness"] *= 0.2
        parts["bend"] = body["bend"] * parts["radius"] / radius
        is_same_material = rng.random(count) < 0.6
        variations = body["color"] * self._draw_color_variation(count, 0.4)
        parts["color"][is_same_material] = variations[is_same_material]
        return shapes

    def draw_folds(self):
        """Draw soft translucent streaks of shadow and light, as on cloth or skin."""
        rng = self.rng
        count = rng.integers(4, 40)
        shapes = self.draw_shapes(draw_log_uniform(rng, 15, 170, count))
        self._gather_shapes(shapes)
        shapes["kind"], shapes["shadow"], shapes["rim"], shapes["stroke_width"] = ELLIPSE, 0, 0, 0
        shapes["aspect"] = draw_log_uniform(rng, 0.03, 0.3, count)
        shapes["angle"] = rng.normal(rng.uniform(0, np.pi), rng.uniform(0.05, 0.6), count)
        shapes["softness"] = 1 + shapes["radius"] * shapes["aspect"] * rng.uniform(0.1, 1, count)
        shapes["opacity"] = rng.uniform(0.05, 0.55, count)
        shapes["color"] = np.where(rng.random((count, 1)) < 0.7, 0.02, 0.95)
        return shapes

    def add_shapes(self, shapes):
        """Paint `shapes` over the canvas."""
        paint_shapes(self.canvas, shapes, self.textures)

    def warp_canvas(self):
        """Displace the canvas by a smooth random field."""
        frequency = draw_log_uniform(self.rng, 0.1, 0.6)
        x_field, y_field = self.textures[self.rng.permutation([1, 2, 3])[:2]]
        amplitude = draw_log_uniform(self.rng, 0.25, 2) / frequency
        self.canvas = warp_image(self.canvas, x_field, y_field, frequency, amplitude)

    def defocus_canvas(self):
        """Blur what has been painted so far, in linear light."""
        std = draw_log_uniform(self.rng, 1.2, 9)
        self.canvas = np.sqrt(_blur_image(self.canvas**2, std))


def _blur_image(image, std):
    return ndimage.gaussian_filter(image, std, axes=(0, 1), truncate=3.5)


def _downsample_canvas(rng, canvas):
    filters = [Image.Resampling.BOX, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]
    resampling = filters[rng.integers(len(filters))]
    planes = [Image.fromarray(np.ascontiguousarray(plane)) for plane in canvas.transpose(2, 0, 1)]
    resized = [plane.resize((IMAGE_SIZE, IMAGE_SIZE), resampling) for plane in planes]
    return np.maximum(np.stack(resized, -1), 0)


def _photograph_canvas(rng, canvas):
    """Apply optical blur, sampling, a tone curve, sharpening and chroma smoothing."""
    gamma = rng.choice([1, 2])
    image = _downsample_canvas(rng, canvas ** int(gamma))
    if rng.random() < 0.55:
        image = _blur_image(image, draw_log_uniform(rng, 0.35, 1.1) * rng.lognormal(0, 0.15, 2))
    if rng.random() < 0.4:
        image += draw_log_uniform(rng, 0.03, 0.3) * (
            _blur_image(image, rng.uniform(1.5, 4)) - image
        )
    image **= 1 / gamma
    if rng.random() < 0.6:
        image = np.tanh(1.2 * image**1.1) * 1.1
    luma = (image @ LUMA_WEIGHTS)[..., None]
    chroma = image - luma
    if rng.random() < 0.7:
        chroma = _blur_image(chroma, draw_log_uniform(rng, 0.5, 1.5))
    if rng.random() < 0.35:
        luma += rng.uniform(0.2, 1.1) * (luma - _blur_image(luma, rng.uniform(0.6, 1.6)))
    return np.clip(luma + chroma, 0, 1)


def make_photo(rng, textures):
    """Return a scene of occluding textured objects in up to three depth layers."""
    scene = Scene(rng, textures)
    group_weights = {
        scene.draw_large_objects: 2,
        scene.draw_dead_leaves: 2,
        scene.draw_cluster: 3.5 * (1.1 - scene.rectilinearity),
        scene.draw_lattice: 0.4 + 2.5 * scene.rectilinearity,
        scene.draw_assembly: 3,
        scene.draw_folds: 1.2,
    }
    groups = list(group_weights)
    probabilities = rng.dirichlet(list(group_weights.values()))
    scene.add_shapes(scene.draw_background())
    scene.add_shapes(scene.draw_large_objects())
    for defocus_probability in (0.3, 0.1, 0):
        for index in rng.choice(len(groups), rng.integers(1, 6), p=probabilities):
            scene.add_shapes(groups[index]())
        if rng.random() < 0.4 * (1 - scene.rectilinearity):
            scene.warp_canvas()
        if rng.random() < defocus_probability:
            scene.defocus_canvas()
    return _photograph_canvas(rng, scene.canvas)


def make_texture_photo(rng, textures):
    """Return a photo of one or a few strongly textured surfaces."""
    scene = Scene(rng, textures)
    scene.texture_contrast = rng.uniform(0.15, 0.35)
    scene.add_shapes(scene.draw_background())
    for _ in range(rng.integers(3)):
        scene.add_shapes(scene.draw_cluster() if rng.random() < 0.6 else scene.draw_large_objects())
    scene.add_shapes(scene.draw_folds())
    scene.warp_canvas()
    return _photograph_canvas(rng, scene.canvas)


def _remove_shading(shapes):
    for field in ("gradient", "dome", "rim", "shadow", "texture_gain", "mottle_gain"):
        shapes[field] = 0
    return shapes


def make_document(rng, textures):
    """Return text and line art, either rendered or scanned."""
    scene = Scene(rng, textures)
    paper, ink = rng.uniform(0.75, 1) + rng.normal(0, 0.02, 3), 0.4 * scene.draw_colors(1)[0]
    if rng.random() < 0.2:
        paper, ink = ink, paper
    scene.canvas[:] = paper
    if rng.random() < 0.8:
        coverage = render_text(rng, CANVAS_SIZE, 16, 80)[..., None]
        scene.canvas += coverage * (ink - paper).astype(np.float32)
    shapes = _remove_shading(scene.draw_shapes(draw_log_uniform(rng, 8, 300, rng.integers(1, 30))))
    is_outline = rng.random(len(shapes)) < 0.8
    shapes["stroke_width"] = is_outline * draw_log_uniform(rng, 0.6, 3)
    shapes["softness"] = 0.8
    shapes["color"][is_outline] = ink
    scene.add_shapes(shapes)
    canvas = np.clip(scene.canvas, 0, 1)
    if rng.random() < 0.5:
        return np.minimum(_downsample_canvas(rng, canvas), 1)
    canvas = ndimage.rotate(canvas, rng.normal(0, 4), reshape=False, order=1, mode="reflect")
    return _photograph_canvas(rng, canvas) * (1 + 0.03 * textures[2][..., None])


def make_phantom(rng, textures):
    """Return piecewise-constant or smooth shapes, with or without antialiasing."""
    scene = Scene(rng, textures)
    scene.canvas[:] = scene.draw_colors(1) * rng.integers(2)
    radii = np.sort(draw_log_uniform(rng, 5, 250, rng.integers(5, 60)))[::-1]
    shapes = _remove_shading(scene.draw_shapes(radii))
    is_smooth = rng.random() < 0.35
    shapes["softness"] = radii * shapes["aspect"] + 1 if is_smooth else 0.1
    scene.add_shapes(shapes)
    if is_smooth:
        return _blur_image(scene.canvas[::2, ::2], draw_log_uniform(rng, 1, 10))
    return scene.canvas[::2, ::2] if rng.random() < 0.5 else _downsample_canvas(rng, scene.canvas)


def _make_point_sources(rng, max_density):
    count = int(IMAGE_SIZE**2 * draw_log_uniform(rng, 3e-4, max_density))
    positions = rng.uniform(0, IMAGE_SIZE, (2, count))
    if rng.random() < 0.3:
        positions = positions.round()
    if rng.random() < 0.6:
        fluxes = rng.lognormal(0, rng.uniform(0.2, 1.5), count)
    else:
        fluxes = np.minimum(1 + rng.pareto(rng.uniform(0.9, 2), count), 1000)
    return accumulate_points(positions, fluxes, IMAGE_SIZE)


def _make_cells(rng, textures):
    scene = Scene(rng, textures)
    scene.rectilinearity, scene.texture_contrast = 0, rng.uniform(0.1, 0.5)
    radius = draw_log_uniform(rng, 8, 110)
    count = int(np.clip(draw_log_uniform(rng, 1e4, 1.2e5) / radius**2, 3, 600))
    shapes = scene.draw_shapes(radius * rng.lognormal(0, 0.25, count))
    shapes["kind"], shapes["shadow"] = ELLIPSE, 0
    shapes["aspect"] = rng.uniform(0.7, 1, count) * rng.choice([1, 1, 0.6, 0.2])
    shapes["rim"] = rng.choice([0, 0, 1.5])
    shapes["texture_index"] = rng.integers(len(textures))
    scene.add_shapes(shapes)
    return scene.canvas[::2, ::2, 1]


def _make_fluorescence_channel(rng, textures):
    generators = [
        partial(_make_cells, rng, textures),
        partial(_make_cells, rng, textures),
        partial(make_filaments, rng),
        partial(make_voronoi_cells, rng),
        partial(_make_point_sources, rng, 0.03),
        lambda: np.maximum(textures[rng.integers(len(textures))] - rng.uniform(-1, 1), 0),
    ]
    density = np.zeros((IMAGE_SIZE, IMAGE_SIZE))
    for index in rng.integers(len(generators), size=rng.integers(1, 4)):
        layer = generators[index]() * np.exp(rng.uniform(0, 0.5) * make_fractal_noise(rng, 1.2))
        if rng.random() < 0.5:
            layer *= 1 + np.tanh(draw_log_uniform(rng, 0.5, 8) * make_fractal_noise(rng, 2.8))
        density += rng.uniform(0.2, 1) * layer / (layer.std() + 1e-9)
    in_focus = _blur_image(density, draw_log_uniform(rng, 0.6, 2.8))
    return in_focus + draw_log_uniform(rng, 0.02, 1.5) * _blur_image(density, rng.uniform(3, 12))


def _normalize_emission(rng, image):
    image = np.maximum(image, 0) * draw_log_uniform(rng, 0.07, 0.25) / (image.std() + 1e-9)
    return image + draw_log_uniform(rng, 0.001, 0.3)


def make_micrograph(rng, textures):
    """Return a dark-field image of one to three fluorescent labels."""
    channels = [_make_fluorescence_channel(rng, textures) for _ in range(rng.choice([1, 1, 2, 3]))]
    colors = np.eye(3)[rng.permutation(3)[: len(channels)]] + rng.random((len(channels), 3)) ** 3
    return _normalize_emission(rng, np.stack(channels, -1) @ colors)


def make_star_field(rng, textures):
    """Return sparse or crowded point sources with a core and a halo, over a smooth background."""
    core_stds = draw_log_uniform(rng, 0.45, 2.5) * rng.lognormal(0, 0.08, 2)
    colors = rng.lognormal(0, rng.uniform(0, 0.5), (3, 3))
    sources = np.stack([_make_point_sources(rng, 0.08) for _ in colors], -1) @ colors
    image = _blur_image(sources, core_stds)
    image += rng.choice([0, 0.1, 0.4]) * _blur_image(sources, core_stds * rng.uniform(2, 4))
    nebula = np.exp(0.7 * textures[rng.integers(FRACTAL_TEXTURE_COUNT)])[..., None] * colors[0]
    image += rng.integers(2) * draw_log_uniform(rng, 0.01, 0.5) * image.std() * nebula
    return _normalize_emission(rng, image)


# Images of reflected light lie in about [0, 1]; emission images are non-negative and unbounded.
REFLECTANCE_GENERATORS = (
    42 * [make_photo] + 5 * [make_texture_photo] + 3 * [make_document] + 2 * [make_phantom]
)
EMISSION_GENERATORS = 8 * [make_micrograph] + 4 * [make_star_field]
SHARD_GENERATORS = REFLECTANCE_GENERATORS + EMISSION_GENERATORS
# The probability that a photo's luma replaces a texture, which nests scenes within objects.
TEXTURE_REUSE_PROBABILITY = 0.4


def make_shard(seed):
    """Return one image for each of `SHARD_GENERATORS`: float16, (count, height, width, 3)."""
    rng = np.random.default_rng(seed)
    textures = make_texture_bank(rng, TEXTURE_BANK_SIZE)
    images = []
    for generator in SHARD_GENERATORS:
        images.append(generator(rng, textures))
        if generator is make_photo and rng.random() < TEXTURE_REUSE_PROBABILITY:
            index = rng.integers(FRACTAL_TEXTURE_COUNT, len(textures))
            textures[index] = 1.5 * standardize_texture(images[-1] @ LUMA_WEIGHTS)
    return np.stack(images).astype(np.float16)


def get_shard_path(directory, index):
    """Return the path of shard number `index`."""
    return directory / f"{index:05d}.npy"


def write_shard(directory, seed, index):
    """Write shard number `index` of the data set `seed` atomically, unless it exists."""
    path = get_shard_path(directory, index)
    if not path.exists():
        temporary_path = path.with_suffix(".tmp")
        with temporary_path.open("wb") as file:
            np.save(file, make_shard([seed, index]))
        temporary_path.replace(path)


def main():
    """Write shards in parallel."""
    parser = argparse.ArgumentParser(description="Write shards of simulated clean images.")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--shards", type=int, default=800, help="25 MB each")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=None, help="default: one for each core")
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    with multiprocessing.Pool(arguments.workers) as pool:
        write = partial(write_shard, arguments.output_directory, arguments.seed)
        pool.map(write, range(arguments.shards), chunksize=1)


if __name__ == "__main__":
    main()
