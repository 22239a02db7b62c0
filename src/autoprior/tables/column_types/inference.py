"""Infers the type, the bounds and the sensor faults of a column from its values."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy import ndarray

from ...errors import InputError
from ..column_statistics import infer_bounds, is_counter
from ..grouping import split_groups
from ..sensor_faults import FaultKind, find_extreme_runs, find_spikes, find_stuck_runs
from ..time_grid import compute_grid_indices
from .categorical import EventFlagCodec, build_categorical_codec, is_categorical, is_event_flag
from .circular import ANGLE_RANGES, CircularCodec, find_angle_range, is_circular
from .continuous import Codec, UnmodelledCodec
from .cumulative import build_cumulative_codec, is_clock, is_cumulative
from .profile import ColumnProfile, ColumnType
from .trend import MAX_SHORT_LENGTH, ShortSeriesCodec
from .zero_inflated import (
    ZeroInflatedCodec,
    choose_floor_threshold,
    find_floor_threshold,
    revise_spikes,
)

type DeclaredBounds = tuple[float | None, float | None]

UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class ColumnDeclaration:
    """A column's name, and the type and bounds that override their inference."""

    name: str = ""
    column_type: ColumnType | None = None
    bounds: tuple[float, float] | None = None

    @classmethod
    def from_options(
        cls, name: str, column_type: ColumnType | str | None, bounds: DeclaredBounds | None
    ) -> ColumnDeclaration:
        """Validate the user's options for the column `name`. A bound of None means no limit.

        Raises
        ------
        InputError
            If `column_type` is unknown, or `bounds` is not a range.
        """
        if column_type is not None:
            if column_type not in list(ColumnType):
                raise InputError(
                    f"the column type of {name!r} must be one of {', '.join(ColumnType)},"
                    f" got {column_type!r}"
                )
            column_type = ColumnType(column_type)
        if bounds is None:
            return cls(name, column_type)
        is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2
        if not is_pair or not all(isinstance(bound, Real | None) for bound in bounds):
            raise InputError(f"the bounds of {name!r} must be (lower, upper), got {bounds!r}")
        lower = -math.inf if bounds[0] is None else float(bounds[0])
        upper = math.inf if bounds[1] is None else float(bounds[1])
        if not lower < upper:
            raise InputError(f"the bounds of {name!r} must have lower < upper, got {bounds!r}")
        if column_type is ColumnType.CIRCULAR and not math.isfinite(upper - lower):
            raise InputError(f"the bounds of circular {name!r} must be finite, got {bounds!r}")
        return cls(name, column_type, (lower, upper))


def infer_column_profile(
    values: ndarray,
    name: str = "",
    *,
    times: ndarray | None = None,
    group_indices: ndarray | None = None,
    column_type: ColumnType | str | None = None,
    bounds: DeclaredBounds | None = None,
) -> ColumnProfile:
    """Return the type and the bounds with which a column would be imputed.

    Parameters
    ----------
    values : ndarray of shape (rows,)
        The column as floats, with NaN where it is missing.
    name : str
        The column's name, which decides only where the values are ambiguous.
    times : ndarray of shape (rows,), optional
        Time of each row. By default, the rows are in order and evenly spaced.
    group_indices : ndarray of shape (rows,), optional
        The series of each row. The series with the most observed values is described.
    column_type : ColumnType or str, optional
    bounds : (float or None, float or None), optional
        These override the inference.

    Raises
    ------
    InputError
        If `column_type` or `bounds` is invalid.
    """
    declaration = ColumnDeclaration.from_options(name, column_type, bounds)
    rows = max(split_groups(group_indices), key=lambda each: np.isfinite(values[each]).sum())
    values = values[rows]
    positions = compute_grid_indices(None if times is None else times[rows], len(values))
    order = np.argsort(positions, kind="stable")
    return analyze_column(values[order], positions[order], declaration)[0].profile


def analyze_column(
    values: ndarray, positions: ndarray, declaration: ColumnDeclaration
) -> tuple[Codec, dict[FaultKind, ndarray]]:
    """Return a column's codec, and the indices in `values` of each kind of sensor fault.

    Parameters
    ----------
    values : ndarray of shape (rows,)
        The column of one series in time order, with NaN where it is missing.
    positions : ndarray of shape (rows,)
        The ascending grid index of each row.
    declaration : ColumnDeclaration
    """
    indices = np.flatnonzero(np.isfinite(values))
    if not indices.size:
        return UnmodelledCodec(declaration.bounds or UNBOUNDED), {}
    if declaration.column_type in (None, ColumnType.CATEGORICAL) and is_event_flag(values):
        return EventFlagCodec((1.0, 1.0)), {}
    has_gaps = len(indices) < len(values)
    observed = values[indices]
    if not has_gaps and is_counter(observed, positions):
        return UnmodelledCodec(declaration.bounds or infer_bounds(observed)), {}

    is_short = positions[-1] < MAX_SHORT_LENGTH
    positions = positions[indices]
    column_type, masks = _infer_type_and_faults(observed, positions, declaration)
    is_valid = np.ones(len(observed), bool)
    for mask in masks.values():
        is_valid &= ~mask
    faults = {kind: indices[mask] for kind, mask in masks.items() if mask.any()}
    observed = observed[is_valid]
    bounds = declaration.bounds or infer_bounds(observed)
    match column_type:
        case ColumnType.CIRCULAR:
            angle_range = declaration.bounds or find_angle_range(observed) or ANGLE_RANGES[-1]
            return CircularCodec(angle_range), faults
        case ColumnType.CATEGORICAL:
            return build_categorical_codec(observed, bounds, has_gaps), faults
        case ColumnType.CUMULATIVE:
            if not (has_gaps or faults or declaration.column_type) and is_clock(observed):
                return UnmodelledCodec(bounds), faults
            return build_cumulative_codec(observed, positions[is_valid], bounds), faults
        case ColumnType.ZERO_INFLATED:
            bounds = declaration.bounds or (float(observed.min()), bounds[1])
            return ZeroInflatedCodec(bounds, choose_floor_threshold(observed)), faults
        case _:
            return (ShortSeriesCodec if is_short else Codec)(bounds), faults


def _infer_type_and_faults(
    observed: ndarray, positions: ndarray, declaration: ColumnDeclaration
) -> tuple[ColumnType, dict[FaultKind, ndarray]]:
    """Return the type, and masks of the faults. What counts as a fault depends on the type."""
    name = declaration.name
    column_type = declaration.column_type
    is_extreme = find_extreme_runs(observed)
    plausible = observed[~is_extreme]
    if column_type is None:
        angle_range = find_angle_range(plausible)
        is_allowed = declaration.bounds in (None, angle_range)
        if angle_range and is_allowed and is_circular(plausible, angle_range, name):
            column_type = ColumnType.CIRCULAR
        elif is_categorical(observed, name):
            column_type = ColumnType.CATEGORICAL
    if column_type is ColumnType.CATEGORICAL:
        return column_type, {}

    is_spike = is_extreme.copy()
    if column_type is not ColumnType.CIRCULAR:  # There, a wrap would look like a spike.
        is_spike[~is_extreme] = find_spikes(plausible, positions[~is_extreme])
    if column_type is None:
        if is_cumulative(observed[~is_spike], positions[~is_spike], name):
            column_type = ColumnType.CUMULATIVE
        elif find_floor_threshold(observed) is not None:
            column_type = ColumnType.ZERO_INFLATED
        else:
            column_type = ColumnType.CONTINUOUS
    if column_type is ColumnType.CUMULATIVE:  # A total is constant while nothing is consumed.
        return column_type, {FaultKind.SPIKE: is_spike}
    is_stuck = find_stuck_runs(observed) & ~is_spike
    if column_type is ColumnType.ZERO_INFLATED:
        is_spike = revise_spikes(observed, is_spike)
        is_stuck &= observed > choose_floor_threshold(observed)
    return column_type, {FaultKind.SPIKE: is_spike, FaultKind.STUCK: is_stuck}
