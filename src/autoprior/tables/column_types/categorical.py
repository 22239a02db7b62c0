"""Columns of codes, which are imputed with observed codes only."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import ndarray

from ..column_statistics import MIN_SAMPLE_COUNT, has_name_hint
from .continuous import Codec, Estimate, UnmodelledCodec
from .profile import ColumnType

NAME_HINTS = frozenset({"category", "class", "code", "flag", "mode", "qc", "status", "type"})
COVERAGE = 0.9
MAX_CODE_COUNT = 12
"""More distinct values are not inferred to be codes, and only this many get a channel."""
MAX_ORDINAL_CODE_COUNT = 4
"""A column that moves between more adjacent levels than this is a quantized measurement."""
MAX_VOLATILE_CODE_COUNT = 6
"""The limit for codes that change in most rows, whose only evidence is their uneven spacing."""
MIN_CODE_FREQUENCY = 3
"""A rarer value suggests that there are further values that have not been observed."""
MIN_PERSISTENCE = 0.75
"""A state repeats its previous value in at least this fraction of the rows."""
MIN_SKIP_FRACTION = 0.25
"""Codes have no order if this fraction of their transitions skips an intermediate code."""
MIN_UNEVEN_SPACING_RATIO = 1.75
"""Codes are unevenly spaced if their largest and smallest spacing have at least this ratio."""
MAX_EVENT_FRACTION = 0.7
MIN_EVENT_COUNT = 5
MIN_RARE_EVENT_ROWS = 100
"""An event flag has `MIN_EVENT_COUNT` separate events, or else this many rows."""


@dataclass(frozen=True)
class OrdinalCodec(Codec):
    """Ordered codes. They are modelled as one channel, whose estimate is rounded to a code.

    Attributes
    ----------
    codes : tuple of float
        In ascending order.
    """

    column_type: ClassVar[ColumnType] = ColumnType.CATEGORICAL
    averages_duplicates: ClassVar[bool] = False

    codes: tuple[float, ...]

    def _round_to_codes(self, x: ndarray) -> ndarray:
        codes = np.array(self.codes)
        return codes[np.searchsorted((codes[1:] + codes[:-1]) / 2, x)]

    def decode(self, values: ndarray, channels: Estimate) -> Estimate:
        """Return the nearest code. Its error includes the rounding."""
        estimate = channels.select_channels(0)
        x = self._round_to_codes(estimate.x)
        lower = self._round_to_codes(estimate.x - estimate.half_width)
        upper = self._round_to_codes(estimate.x + estimate.half_width)
        error = np.hypot(estimate.error_map, x - estimate.x)
        return Estimate(x, error, np.maximum(x - lower, upper - x))

    def compute_interval(
        self, values: ndarray, indices: ndarray, x: ndarray, half_width: ndarray
    ) -> tuple[ndarray, ndarray]:
        """Return the lowest and the highest code within `half_width` of `x`."""
        codes = np.array(self.codes)
        radius = half_width * (1 + 1e-6)  # `half_width` may have been rounded to float32.
        lower = codes[np.searchsorted(codes, x - radius)]
        return lower, codes[np.searchsorted(codes, x + radius, side="right") - 1]


@dataclass(frozen=True)
class NominalCodec(OrdinalCodec):
    """Codes without an order. They are one-hot encoded, and the most probable one is imputed."""

    @property
    def channel_bounds(self) -> list[tuple[float, float]]:
        """The bounds of each code's probability."""
        return [(0.0, 1.0)] * len(self.codes)

    @property
    def channel_suffixes(self) -> list[str]:
        """The code of each channel."""
        return [f" (is {code:g})" for code in self.codes]

    def encode(self, values: ndarray) -> ndarray:
        """Return an indicator of each code."""
        return np.where(np.isnan(values)[:, None], np.nan, values[:, None] == self.codes)

    def decode(self, values: ndarray, channels: Estimate) -> Estimate:
        """Return the most probable code, and errors under the estimated probabilities."""
        codes = np.array(self.codes)
        x = codes[channels.x.argmax(axis=1)]
        missing = np.isnan(values)
        probabilities = channels.x[missing].clip(min=1e-9)
        probabilities /= probabilities.sum(axis=1, keepdims=True)

        # Calibrated probabilities p have a Brier score of 1 - sum(p^2). Where the validated score
        # is higher, they are mixed with the codes' frequencies.
        frequencies = np.mean(values[~missing, None] == codes, axis=0)
        brier_score = np.sum(channels.error_map[missing] ** 2, axis=1)
        excess_score = brier_score - (1 - np.sum(probabilities**2, axis=1))
        mixing_weight = np.clip(excess_score / (1 - np.sum(frequencies**2)), 0, 1)[:, None]
        probabilities += mixing_weight * (frequencies - probabilities)

        distances = np.abs(codes - x[missing, None])
        error = np.zeros(len(x))
        half_width = np.zeros(len(x))
        error[missing] = np.sqrt(np.sum(probabilities * distances**2, axis=1))
        half_width[missing] = np.quantile(
            distances, COVERAGE, axis=1, weights=probabilities, method="inverted_cdf"
        )
        return Estimate(x, error, half_width)


@dataclass(frozen=True)
class EventFlagCodec(UnmodelledCodec):
    """A flag that is 1 during an event and missing otherwise. It is not imputed."""

    column_type: ClassVar[ColumnType] = ColumnType.CATEGORICAL


def is_event_flag(values: ndarray) -> bool:
    """Return whether the time-ordered `values` are 1 in separate events, and otherwise NaN."""
    is_event = values == 1
    if is_event.mean() > MAX_EVENT_FRACTION or not (is_event | np.isnan(values)).all():
        return False
    event_count = np.sum(is_event[1:] & ~is_event[:-1]) + is_event[0]
    return len(values) >= (
        MIN_SAMPLE_COUNT if event_count >= MIN_EVENT_COUNT else MIN_RARE_EVENT_ROWS
    )


def is_categorical(observed: ndarray, name: str) -> bool:
    """Return whether the time-ordered `observed` values are codes.

    Counts and quantized measurements are not: their levels are evenly spaced, and either change
    in most rows or change to an adjacent level. The `name` decides between counts and codes.
    """
    codes, frequencies = np.unique(observed, return_counts=True)
    if len(observed) < MIN_SAMPLE_COUNT or not 2 <= len(codes) <= MAX_CODE_COUNT:
        return False
    is_integer = bool((codes == np.rint(codes)).all())
    if len(codes) == 2 or (is_integer and has_name_hint(name, NAME_HINTS)):
        return True
    if frequencies.min() < MIN_CODE_FREQUENCY:
        return False
    spacings = np.diff(codes)
    is_uneven = spacings.max() >= MIN_UNEVEN_SPACING_RATIO * spacings.min()
    if np.mean(observed[1:] == observed[:-1]) < MIN_PERSISTENCE:
        return is_integer and bool(is_uneven) and len(codes) <= MAX_VOLATILE_CODE_COUNT
    if not is_integer and frequencies[0] > MIN_PERSISTENCE * len(observed):
        return False  # A tipping-bucket gauge repeats only its zero.
    return len(codes) <= MAX_ORDINAL_CODE_COUNT or bool(is_uneven) or _is_unordered(observed, codes)


def build_categorical_codec(
    observed: ndarray, bounds: tuple[float, float], has_gaps: bool
) -> OrdinalCodec:
    """Return the codec of time-ordered codes. One without gaps only predicts, from one channel."""
    codes, frequencies = np.unique(observed.clip(*bounds), return_counts=True)
    if not (has_gaps and _is_unordered(observed, codes)):
        return OrdinalCodec(bounds, tuple(codes.tolist()))
    frequent_indices = np.sort(np.argsort(-frequencies, kind="stable")[:MAX_CODE_COUNT])
    return NominalCodec(bounds, tuple(codes[frequent_indices].tolist()))


def _is_unordered(observed: ndarray, codes: ndarray) -> bool:
    rank_steps = np.abs(np.diff(np.searchsorted(codes, observed)))
    skip_count = np.sum(rank_steps > 1)
    return len(codes) > 2 and bool(skip_count >= MIN_SKIP_FRACTION * np.count_nonzero(rank_steps))
