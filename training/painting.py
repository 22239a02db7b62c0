"""Numba kernels that rasterise textured shapes and resample images."""

import math

import numba
import numpy as np

ELLIPSE, RECTANGLE, POLYGON = range(3)
MAX_VERTEX_COUNT = 7
TEXTURE_SIZE = 256
# The first textures of a bank are smooth fractal noise, which perturbs outlines and colours.
FRACTAL_TEXTURE_COUNT = 4
# Textures are clipped to this many standard deviations where they displace an outline.
MAX_DISPLACEMENT = 2.5

# Lengths are in canvas pixels, and shading terms are natural logarithms of a gain.
SHAPE_DTYPE = np.dtype(
    [
        ("kind", "i4"),
        ("x", "f4"),
        ("y", "f4"),
        ("radius", "f4"),
        ("aspect", "f4"),  # minor radius over `radius`
        ("angle", "f4"),
        ("bend", "f4"),  # parabolic deflection of the major axis, over `radius`
        ("taper", "f4"),
        ("vertex_count", "i4"),
        ("normal_angles", "f4", MAX_VERTEX_COUNT),
        ("roughness", "f4"),  # std of the outline's displacement
        ("roughness_frequency", "f4"),
        ("stroke_width", "f4"),  # if positive, only the outline is drawn
        ("softness", "f4"),  # width of the edge
        ("opacity", "f4"),
        ("color", "f4", 3),
        ("gradient", "f4", 2),
        ("dome", "f4"),  # shading towards the outline, as on a sphere or cylinder
        ("rim", "f4"),
        ("rim_width", "f4"),
        ("shadow", "f4"),  # opacity of the cast shadow
        ("shadow_width", "f4"),
        ("light_angle", "f4"),
        ("texture_index", "i4"),
        ("texture_frequency", "f4", 2),
        ("texture_offset", "f4", 2),
        ("texture_gain", "f4", 3),
        ("texture_warp", "f4"),
        ("perspective", "f4"),
        ("mottle_frequency", "f4"),
        ("mottle_gain", "f4", 3),
    ],
    align=True,
)


@numba.njit(fastmath=True, inline="always")
def _interpolate_periodic(texture, x, y):
    left, top = math.floor(x), math.floor(y)
    x_weight, y_weight = x - left, y - top
    mask = TEXTURE_SIZE - 1
    x0, x1, y0, y1 = left & mask, (left + 1) & mask, top & mask, (top + 1) & mask
    upper = texture[y0, x0] + x_weight * (texture[y0, x1] - texture[y0, x0])
    lower = texture[y1, x0] + x_weight * (texture[y1, x1] - texture[y1, x0])
    return upper + y_weight * (lower - upper)


@numba.njit(fastmath=True, inline="always")
def _compute_signed_distance(kind, u, v, major, minor, normals, vertex_count):
    if kind == ELLIPSE:
        level = math.sqrt((u / major) ** 2 + (v / minor) ** 2)
        slope = math.sqrt((u / major**2) ** 2 + (v / minor**2) ** 2)
        return level * (level - 1) / slope if slope > 1e-9 else -minor
    distance = max(abs(u) - major, abs(v) - minor)
    if kind == POLYGON:
        for index in range(vertex_count):
            edge = u * normals[index, 0] + v * normals[index, 1] - normals[index, 2]
            distance = max(distance, edge)
    return distance


@numba.njit(fastmath=True, cache=True, error_model="numpy")
def paint_shapes(canvas, shapes, textures):
    """Paint `shapes` (`SHAPE_DTYPE`) in order onto `canvas` (height, width, 3), in place."""
    height, width = canvas.shape[:2]
    normals = np.empty((MAX_VERTEX_COUNT, 3))
    for shape in shapes:
        major, minor = shape.radius, shape.radius * shape.aspect
        cosine, sine = math.cos(shape.angle), math.sin(shape.angle)
        light_x, light_y = math.cos(shape.light_angle), math.sin(shape.light_angle)
        for index in range(shape.vertex_count):
            normal_u = math.cos(shape.normal_angles[index]) / major
            normal_v = math.sin(shape.normal_angles[index]) / minor
            norm = math.hypot(normal_u, normal_v)
            normals[index, 0], normals[index, 1] = normal_u / norm, normal_v / norm
            normals[index, 2] = 0.6 / norm
        texture = textures[shape.texture_index]
        fractal = textures[shape.texture_index % FRACTAL_TEXTURE_COUNT]
        offset_u, offset_v = shape.texture_offset[0], shape.texture_offset[1]
        outer_width = max(shape.softness, shape.shadow_width if shape.shadow > 0 else 0.0)
        margin = outer_width + MAX_DISPLACEMENT * shape.roughness + shape.stroke_width + 1
        extent_u = major + margin
        extent_v = minor * (1 + abs(shape.taper)) + abs(shape.bend) * major + margin
        extent_y = abs(sine) * extent_u + abs(cosine) * extent_v
        for row in range(max(0, int(shape.y - extent_y)), min(height, int(shape.y + extent_y) + 1)):
            dy = row - shape.y
            # Intersect the row with the rotated bounding box.
            start, stop = -shape.x, width - shape.x
            if abs(cosine) > 1e-4:
                start = max(start, -dy * sine / cosine - extent_u / abs(cosine))
                stop = min(stop, -dy * sine / cosine + extent_u / abs(cosine))
            if abs(sine) > 1e-4:
                start = max(start, dy * cosine / sine - extent_v / abs(sine))
                stop = min(stop, dy * cosine / sine + extent_v / abs(sine))
            for column in range(max(0, int(shape.x + start)), min(width, int(shape.x + stop) + 1)):
                dx = column - shape.x
                u = dx * cosine + dy * sine
                v = dy * cosine - dx * sine - shape.bend * u * u / major
                local_minor = minor * max(0.05, 1 + shape.taper * u / major)
                distance = _compute_signed_distance(
                    shape.kind, u, v, major, local_minor, normals, shape.vertex_count
                )
                if distance > margin:
                    continue
                if shape.roughness > 0:
                    frequency = shape.roughness_frequency
                    displacement = _interpolate_periodic(
                        fractal, u * frequency + offset_v, v * frequency + offset_u
                    )
                    displacement = min(max(displacement, -MAX_DISPLACEMENT), MAX_DISPLACEMENT)
                    distance += shape.roughness * displacement
                if shape.stroke_width > 0:
                    distance = abs(distance) - shape.stroke_width
                facing = (dx * light_x + dy * light_y) / (math.sqrt(dx * dx + dy * dy) + 1)
                if shape.shadow > 0 and -shape.softness < distance < shape.shadow_width:
                    falloff = 1 - max(distance, 0.0) / shape.shadow_width
                    gain = 1 - shape.shadow * falloff * falloff * (0.55 - 0.45 * facing)
                    for channel in range(3):
                        canvas[row, column, channel] *= gain
                coverage = min(0.5 - 0.5 * distance / shape.softness, 1.0)
                if coverage <= 0:
                    continue
                coverage = coverage * coverage * (3 - 2 * coverage) * shape.opacity

                depth = max(-distance, 0.0)
                slope = 1 - min(depth / minor, 1.0)
                shading = shape.gradient[0] * u / major + shape.gradient[1] * v / (minor + 2)
                shading += shape.dome * slope * slope * (facing - 0.6)
                shading += shape.rim * min(max(shape.rim_width - depth, 0.0), 1.0)
                mottle = _interpolate_periodic(
                    fractal,
                    u * shape.mottle_frequency + offset_u,
                    v * shape.mottle_frequency + offset_v,
                )
                magnification = max(1 + shape.perspective * u / major, 0.4)
                pattern = _interpolate_periodic(
                    texture,
                    u * shape.texture_frequency[0] / magnification + offset_u,
                    v * shape.texture_frequency[1] / magnification
                    + offset_v
                    + shape.texture_warp * mottle,
                ) * max(1 + 0.3 * mottle, 0.0)
                for channel in range(3):
                    exponent = shading + shape.texture_gain[channel] * pattern
                    exponent += shape.mottle_gain[channel] * mottle
                    # A rational approximation of exp that grows only linearly.
                    gain = 1 + exponent if exponent > 0 else 1 / (1 - exponent + exponent**2 / 2)
                    previous = canvas[row, column, channel]
                    value = shape.color[channel] * gain
                    canvas[row, column, channel] = previous + coverage * (value - previous)


@numba.njit(fastmath=True, cache=True)
def warp_image(image, x_field, y_field, frequency, amplitude):
    """Return `image` (height, width, channels) displaced by two periodic textures."""
    height, width, channel_count = image.shape
    output = np.empty_like(image)
    for row in range(height):
        for column in range(width):
            u, v = column * frequency, row * frequency
            x = abs(column + amplitude * _interpolate_periodic(x_field, u, v))
            y = abs(row + amplitude * _interpolate_periodic(y_field, u, v))
            x, y = width - 1.001 - abs(width - 1.001 - x), height - 1.001 - abs(height - 1.001 - y)
            left, top = int(x), int(y)
            x_weight, y_weight = x - left, y - top
            for channel in range(channel_count):
                upper = image[top, left, channel] * (1 - x_weight)
                upper += image[top, left + 1, channel] * x_weight
                lower = image[top + 1, left, channel] * (1 - x_weight)
                lower += image[top + 1, left + 1, channel] * x_weight
                output[row, column, channel] = upper + y_weight * (lower - upper)
    return output
