"""The measured error of an imputation on held-out samples, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HoldoutScore:
    """The errors on the held-out samples of one column, in one range of gap lengths.

    Attributes
    ----------
    column : str
        The column's name.
    min_gap_length, max_gap_length : int
        The inclusive range of the gaps' lengths, in time steps.
    sample_count : int
        The number of held-out samples.
    rmse, interpolation_rmse : float
        The root mean square errors of the ensemble and of linear interpolation, in the column's
        units.
    coverage : float
        The fraction of the samples inside their 90% intervals.
    """

    column: str
    min_gap_length: int
    max_gap_length: int
    sample_count: int
    rmse: float
    interpolation_rmse: float
    coverage: float
