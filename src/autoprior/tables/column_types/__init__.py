"""Column types: their inference from values, and their encoding as the channels of a problem."""

from .inference import infer_column_profile
from .profile import ColumnProfile, ColumnType

__all__ = ["ColumnProfile", "ColumnType", "infer_column_profile"]
