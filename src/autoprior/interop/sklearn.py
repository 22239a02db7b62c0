"""A scikit-learn imputer for time series."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray

from ..api.imputation import fill
from ..core import Effort
from ..core.arrays import is_instance, to_numpy
from ..errors import InputError, require_extra
from ..pipeline.result import Result
from ..selection.recipe import Recipe
from ..tables.overrides import SchemaOptions
from ..tables.sentinels import find_sentinels

with require_extra("sklearn"):
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, validate_data


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Imputes a numeric table of time series.

    A DataFrame has the schema that `autoprior.inspect` shows, so its index gives the times and the
    series. The rows of an array are in order and evenly spaced.
    `fit` selects a recipe by cross-validation, and `transform` applies that recipe.

    Parameters
    ----------
    missing_values : float, None or pandas.NA, default NaN
        Sentinel that denotes a missing value, in addition to NaN and NA.
    prior : str, optional
        Restricts model selection to the named priors.
    effort : {"quick", "normal", "thorough"}, default "normal"
        Size of the search.
    random_state : int, default 0
        Seed of the holdout masks and the fits.
    n_jobs : int, optional
        Number of threads. None or a negative number uses all cores.
    time, by, columns, ignore, timezone, column_type, bounds : optional
        Overrides of the schema, as for `autoprior.inspect`.

    Attributes
    ----------
    recipe_ : Recipe or None
        The selected recipe. None if `fit` saw no gap; `transform` then runs its own search.
    schema_ : TableSchema or None
        How `fit` read its table. None if that had no value.
    means_ : ndarray of shape (n_features,)
        Column means from `fit`, or 0 for an empty column. They fill the gaps that are not
        imputed: those of empty columns, ids and flags.
    """

    def __init__(
        self,
        missing_values: Any = np.nan,
        prior: str | None = None,
        effort: Effort = "normal",
        random_state: int = 0,
        n_jobs: int | None = None,
        *,
        time: Any = None,
        by: Any = None,
        columns: Any = None,
        ignore: Any = None,
        timezone: str | None = None,
        column_type: Any = None,
        bounds: Any = None,
    ) -> None:
        self.missing_values = missing_values
        self.prior = prior
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.time = time
        self.by = by
        self.columns = columns
        self.ignore = ignore
        self.timezone = timezone
        self.column_type = column_type
        self.bounds = bounds

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_values(self, table: Any, reset: bool) -> ndarray:
        values = validate_data(self, table, reset=reset, dtype=float, ensure_all_finite="allow-nan")
        sentinel = self.missing_values if isinstance(self.missing_values, Real) else None
        return np.where(find_sentinels(values, sentinel), np.nan, values)

    def _impute(self, values: ndarray, table: Any, recipe: Recipe | None) -> Result:
        """Return the result for `values`, labelled as `table` is, with `x` as an array."""
        if not np.isfinite(values).any():
            return Result(values, Recipe(()))
        data: Any = values
        if hasattr(table, "columns"):
            index = table.index if is_instance(table, "pandas", "DataFrame") else None
            data = pd.DataFrame(values, index, getattr(self, "feature_names_in_", None))
        options: Any = {name: getattr(self, name) for name in SchemaOptions.__optional_keys__}
        options |= {"recipe": recipe} if recipe else {"prior": self.prior}
        output = fill(
            data,
            full_output=recipe is None,
            effort=self.effort,
            seed=self.random_state or 0,
            jobs=self.n_jobs if (self.n_jobs or 0) > 0 else None,
            **options,
        )
        result = Result(output, recipe) if recipe else output
        return replace(result, x=to_numpy(result.x))

    def fit_transform(self, X: Any, y: Any = None) -> ndarray:
        """Select a recipe on `X`, and impute `X` with it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in time order.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            `X` without missing values.

        Raises
        ------
        ValueError
            If `X` is not a numeric matrix, or a parameter is invalid.
        """
        values = self._validate_values(X, reset=True)
        result = self._impute(values, X, None)
        self.recipe_ = result.recipe if result.recipe.members else None
        self.schema_ = result.schema
        values[np.isin(values, result.schema.sentinels if result.schema else ())] = np.nan
        self.means_ = np.nansum(values, 0) / np.maximum(np.isfinite(values).sum(0), 1)
        return np.where(np.isnan(result.x), self.means_, result.x)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Select a recipe on `X`, and return the imputer. See `fit_transform` for the arguments."""
        self.fit_transform(X)
        return self

    def transform(self, X: Any) -> ndarray:
        """Impute `X` with the selected recipe.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in time order, with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            `X` without missing values.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        """
        check_is_fitted(self)
        values = self._validate_values(X, reset=False)
        try:
            result = self._impute(values, X, self.recipe_)
        except InputError:  # The recipe's priors need more rows or columns than `X` has.
            result = self._impute(values, X, None)
        return np.where(np.isnan(result.x), self.means_, result.x)
