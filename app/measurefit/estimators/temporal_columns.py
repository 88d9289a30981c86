"""Dates and durations in an estimator's input. scikit-learn would read each as a count of its own unit of time."""

from typing import Any

import numpy as np
import pyarrow as pa

from measurefit.arrays import Floats


def in_seconds(X: Any) -> tuple[Any, list[int]]:
    """The same array or data frame with its times in seconds, and the places of the columns that held dates."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "Mm":
        return _seconds(X), list(range(X.shape[1])) if X.dtype.kind == "M" else []
    if not hasattr(X, "dtypes") or not hasattr(X, "columns"):
        return X, []
    pairs = zip(X.columns, X.dtypes, strict=True)
    times = {name: _times(X[name]) for name, dtype in pairs if getattr(dtype, "kind", "O") in "MmO"}
    found = {name: values for name, values in times.items() if values is not None}
    if not found:
        return X, []
    matrix = np.column_stack([_seconds(found[name]) if name in found else _numbers(X[name]) for name in X.columns])
    return matrix, [at for at, name in enumerate(X.columns) if name in found and found[name].dtype.kind == "M"]


def _times(series: Any) -> Any:
    """A pandas or polars column as NumPy's dates in UTC, or its durations. None if it holds neither."""
    try:
        array = series.to_arrow() if hasattr(series, "to_arrow") else pa.array(series, from_pandas=True)
    except pa.ArrowException:
        return None
    is_time = pa.types.is_temporal(array.type) and not pa.types.is_time(array.type)
    return array.to_numpy(zero_copy_only=False) if is_time else None


def _seconds(times: Any) -> Floats:
    microseconds = times.astype(f"{times.dtype.kind}8[us]")
    return np.where(np.isnat(times), np.nan, microseconds.astype(np.int64) / 1e6)


def _numbers(series: Any) -> Floats:
    return np.asarray(series.to_numpy(dtype=float, na_value=np.nan) if hasattr(series, "iloc") else series, float)
