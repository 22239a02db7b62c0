"""The type and the bounds of a column."""

import math
from dataclasses import dataclass
from enum import StrEnum


class ColumnType(StrEnum):
    """The constraint that the imputed values of a column satisfy."""

    CONTINUOUS = "continuous"
    """Any value within the bounds."""
    CIRCULAR = "circular"
    """An angle. The bounds are the two ends of one period."""
    CUMULATIVE = "cumulative"
    """A running total, which decreases only at a reset."""
    CATEGORICAL = "categorical"
    """One of the observed codes."""
    ZERO_INFLATED = "zero-inflated"
    """Often at a floor, as solar power is at night."""


@dataclass(frozen=True)
class ColumnProfile:
    """The inferred or declared properties of one column.

    Attributes
    ----------
    column_type : ColumnType
    bounds : (float, float)
        Limits of the imputed values and of their intervals. They may be infinite.
    """

    column_type: ColumnType = ColumnType.CONTINUOUS
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def __str__(self) -> str:
        lower, upper = self.bounds
        if math.isfinite(lower) and math.isfinite(upper):
            return f"{self.column_type}, {lower:g} to {upper:g}"
        if math.isfinite(lower):
            return f"{self.column_type}, >= {lower:g}"
        if math.isfinite(upper):
            return f"{self.column_type}, <= {upper:g}"
        return str(self.column_type)
