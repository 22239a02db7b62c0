"""Applies a table's schema to its imputation, for in-memory objects and files alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np

from ..errors import InputError
from ..pipeline.result import Result
from ..pipeline.solver import Subproblem
from ..tables.gap_limits import exclude_long_gaps, parse_max_gap
from ..tables.overrides import SchemaOverrides
from ..tables.schema import TableSchema
from ..tables.structure import NumericTable
from .study_fingerprint import depends_on_schema
from .table_imputation import TableImputation, check_max_gap
from .table_input import resolve_column_settings
from .wide_imputation import WideImputation


@dataclass(frozen=True)
class FillingOptions:
    """The options of `fill` that concern which cells are imputed, and what is estimated.

    Attributes
    ----------
    max_gap : int, str, timedelta or None
        As for `fill`. Text is parsed, and an invalid value raises `InputError`.
    replace_outliers : bool
        As for `fill`.
    estimates_error : bool
        Whether errors are estimated under a given recipe too.
    """

    max_gap: Any = None
    replace_outliers: bool = False
    estimates_error: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_gap", parse_max_gap(self.max_gap))
        if not isinstance(self.max_gap, timedelta):
            check_max_gap(self.max_gap)


class TableFilling:
    """The adapter that imputes the measurements of `table`, and no other column.

    Parameters
    ----------
    table : NumericTable
    schema : TableSchema
        Attached to the result.
    overrides : SchemaOverrides
    options : FillingOptions
    uses_panom : bool
        Whether a flow or examples are the prior. They need all of their training columns.

    Attributes
    ----------
    imputation : TableImputation
    """

    def __init__(
        self,
        table: NumericTable,
        schema: TableSchema,
        overrides: SchemaOverrides,
        options: FillingOptions,
        uses_panom: bool,
    ) -> None:
        self._schema = schema
        self._depends_on_schema = depends_on_schema(table)
        self._values = values = table.values
        self._is_measurement = is_measurement = table.is_measurement
        if not np.isfinite(values).any(axis=0)[is_measurement].any():
            raise InputError("the data has no observed value to impute from")
        structure = table.structure
        gaps = table.gaps
        if not is_measurement.all():
            gaps = gaps & is_measurement
            values = values if uses_panom else np.where(is_measurement, values, np.nan)
        max_gap = options.max_gap
        if isinstance(max_gap, timedelta):
            gaps = exclude_long_gaps(gaps, values, structure, max_gap)
            max_gap = None
        column_types, bounds = resolve_column_settings(table, overrides)
        self.imputation: TableImputation
        if structure.column_times and not uses_panom:
            self.imputation = WideImputation(
                values,
                gaps,
                table.names,
                {table.value_columns.index(c): time for c, time in structure.column_times.items()},
                column_types,
                bounds,
                max_gap=max_gap,
                replace_outliers=options.replace_outliers,
                estimates_error=options.estimates_error,
            )
            return
        self.imputation = TableImputation(
            values,
            gaps,
            table.names,
            times=structure.times,
            group_indices=structure.group_indices,
            max_gap=max_gap,
            keep_counters=uses_panom,
            column_types=column_types,
            bounds=bounds,
            replace_outliers=options.replace_outliers,
            timestamps=structure.compute_timestamps(),
            series_labels=structure.series_labels,
            estimates_error=options.estimates_error,
        )

    def build_problems(self) -> list[Subproblem]:
        """Return the problems of the series that have missing samples."""
        return [
            replace(subproblem, depends_on_schema=self._depends_on_schema)
            for subproblem in self.imputation.build_problems()
        ]

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Return one result with the schema, whose arrays have the shape of the table's values."""
        result = self.imputation.assemble_output(results)
        if not (is_measurement := self._is_measurement).all():
            result = replace(result, x=np.where(is_measurement, result.x, self._values))
            is_passed_through = ~is_measurement & np.isfinite(self._values)
            for errors in (result.error_map, result.half_width):
                if errors is not None:
                    errors[is_passed_through] = 0
        return replace(result, schema=self._schema)
