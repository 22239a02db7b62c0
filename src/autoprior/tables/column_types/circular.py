"""Angles, which are modelled by their cosine and sine."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import ndarray

from ..column_names import is_quantity_name
from ..column_statistics import compute_rms, has_name_hint
from .continuous import Codec, Estimate
from .profile import ColumnType

ANGLE_RANGES = ((-math.pi, math.pi), (0.0, math.tau), (-180.0, 180.0), (0.0, 360.0))
NAME_HINTS = frozenset(
    {"angle", "azimuth", "bearing", "course", "direction", "drct", "heading", "yaw"}
    | {"wd", "wdir", "winddir", "winddirection", "wdf", "mwd"}
)
AMBIGUOUS_NAME_HINTS = frozenset({"dir", "phase"})
"""These are no hint beside a linear quantity, as in "phase A current" and "dir_radiation"."""
RANGE_TOLERANCE = 0.005
"""Rounding or an offset may put a value outside its range by this fraction of the period."""
MIN_WRAP_STEP = 0.75
"""A step of more than this fraction of the period crosses the ends of the range."""
REVERSAL_STEPS = (0.375, 0.625)
"""Steps in this range of fractions of the period are large on the line and on the circle."""
MIN_WRAPS_PER_REVERSAL = 0.6
"""Independent uniform values have 0.25, and a smooth linear quantity fewer."""
MAX_RELATIVE_WRAP_ARC = 3
"""Limit of the median arc of the wraps, in multiples of the RMS of the other steps."""
END_WIDTH = 0.1
"""An angle that wraps has values within this fraction of the period of both ends."""
UNIFORM_STD = math.pi / math.sqrt(3)
"""The RMS error, in radians, of an angle about which nothing is known."""
UNIFORM_HALF_WIDTH = 0.9 * math.pi


@dataclass(frozen=True)
class CircularCodec(Codec):
    """An angle whose period is the range `bounds`.

    The summed error variance v of the two channels is that of a wrapped normal angle of variance
    -log(1 - v) (Mardia and Jupp, Directional Statistics, 2000).
    """

    column_type: ClassVar[ColumnType] = ColumnType.CIRCULAR
    averages_duplicates: ClassVar[bool] = False

    @property
    def channel_bounds(self) -> list[tuple[float, float]]:
        """The bounds of the cosine and the sine."""
        return [(-1.0, 1.0), (-1.0, 1.0)]

    @property
    def channel_suffixes(self) -> list[str]:
        """The names of the two channels."""
        return [" (cosine)", " (sine)"]

    @property
    def _units_per_radian(self) -> float:
        return (self.bounds[1] - self.bounds[0]) / math.tau

    def encode(self, values: ndarray) -> ndarray:
        """Return the cosine and the sine."""
        angles = (values - self.bounds[0]) / self._units_per_radian
        return np.column_stack([np.cos(angles), np.sin(angles)])

    def decode(self, values: ndarray, channels: Estimate) -> Estimate:
        """Return the direction of the estimated vector, and errors along the circle."""
        angles = np.arctan2(channels.x[:, 1], channels.x[:, 0]) % math.tau
        chord_error = np.hypot(*channels.error_map.T)
        max_variance = -math.expm1(-(UNIFORM_STD**2))
        error = np.sqrt(-np.log1p(-np.minimum(chord_error**2, max_variance)))
        interval_factor = np.hypot(*channels.half_width.T) / np.maximum(chord_error, 1e-30)
        # Large errors have heavy tails, so the interval is at least a wrapped Cauchy's.
        radius = np.sqrt(1 - np.minimum(chord_error**2, 1))
        tail_width = 2 * np.arctan((1 - radius) / (1 + radius) * math.tan(UNIFORM_HALF_WIDTH / 2))
        half_width = np.clip(interval_factor * error, tail_width, UNIFORM_HALF_WIDTH)
        scale = self._units_per_radian
        return Estimate(self.bounds[0] + scale * angles, scale * error, scale * half_width)

    def compute_interval(
        self, values: ndarray, indices: ndarray, x: ndarray, half_width: ndarray
    ) -> tuple[ndarray, ndarray]:
        """Return the ends of an arc around `x`. They are not wrapped, so lower <= x <= upper."""
        return x - half_width, x + half_width


def find_angle_range(observed: ndarray) -> tuple[float, float] | None:
    """Return the narrowest of `ANGLE_RANGES` that contains `observed`, if there is one."""
    minimum, maximum = observed.min(), observed.max()
    is_integer = bool((observed == np.rint(observed)).all())
    ranges = ANGLE_RANGES[2:] if is_integer else ANGLE_RANGES
    for lower, upper in sorted(ranges, key=lambda each: (each[1] - each[0], -each[0])):
        margin = RANGE_TOLERANCE * (upper - lower)
        if lower - margin <= minimum and maximum <= upper + margin:
            return lower, upper
    return None


def is_circular(observed: ndarray, angle_range: tuple[float, float], name: str) -> bool:
    """Return whether the time-ordered `observed` values wrap around the ends of `angle_range`.

    A wrap must be an ordinary step on the circle. The `name` decides only if the values span
    more than half of the range without showing that.
    """
    lower, upper = angle_range
    fractions = (observed - lower) / (upper - lower)
    hints = NAME_HINTS if is_quantity_name(name) else NAME_HINTS | AMBIGUOUS_NAME_HINTS
    if np.ptp(fractions) > 0.5 and has_name_hint(name, hints):
        return True
    steps = np.abs(np.diff(fractions))
    is_wrap = steps > MIN_WRAP_STEP
    reversal_count = np.sum((steps > REVERSAL_STEPS[0]) & (steps < REVERSAL_STEPS[1]))
    if is_wrap.all() or is_wrap.sum() <= MIN_WRAPS_PER_REVERSAL * reversal_count:
        return False
    # A load that switches between 0 and about 350 has no values just above 0.
    interior = fractions[(fractions > 0) & (fractions < 1)]
    if not (np.any(interior < END_WIDTH) and np.any(interior > 1 - END_WIDTH)):
        return False
    wrap_arc = np.median(1 - steps[is_wrap])
    arcs = np.minimum(steps, 1 - steps)[~is_wrap]
    return bool(wrap_arc <= MAX_RELATIVE_WRAP_ARC * compute_rms(arcs))
