"""Arrays and data frames as the tables that the engine reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas
import xarray
from numpy.typing import NDArray


def table_of(data: Any, key: str) -> NDArray[Any]:
    """A copy, as a matrix or as a vector of records."""
    if isinstance(data, tuple):
        raise ValueError(f"`{key}` is one table; join its parts, as in `np.column_stack([inputs, responses])`")
    if isinstance(data, xarray.Dataset):
        data = data.to_dataframe()
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif hasattr(data, "columns"):
        # Those of pandas, Polars and Arrow.
        names = list(getattr(data, "column_names", data.columns))
        if len(set(map(str, names))) < len(names):
            raise ValueError(f"two columns of `{key}` have one name")
        data = {name: data[name] for name in names}
    if not isinstance(data, Mapping):
        return numbers_of(data, key)
    columns = {str(name): _column(values) for name, values in data.items()}
    if len({column.shape for column in columns.values()}) != 1 or any(column.ndim != 1 for column in columns.values()):
        shapes = {name: column.shape for name, column in columns.items()}
        raise ValueError(f"the columns of `{key}` must be vectors of one length, and have the shapes {shapes}")
    return np.rec.fromarrays(list(columns.values()), dtype=[(name, one.dtype) for name, one in columns.items()]).view(
        np.ndarray
    )


def numbers_of(data: Any, key: str) -> NDArray[Any]:
    """A copy. What is masked becomes NaN, which the engine refuses."""
    try:
        if np.iscomplexobj(data):
            raise TypeError("they are complex")
        array = (
            np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data).astype(float)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{key}` is not an array of real numbers: {error}") from error
    if array.ndim not in (1, 2):
        raise ValueError(f"`{key}` must have a row for each example or particle, and has the shape {array.shape}")
    return np.asarray(array)


def _column(values: Any) -> NDArray[Any]:
    array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
    if array.dtype.kind in "biuf":
        return array.astype(float)
    is_missing = pandas.isna(array)
    if pandas.api.types.infer_dtype(array.ravel()) in (
        "boolean",
        "integer",
        "floating",
        "mixed-integer-float",
        "decimal",
    ):
        return np.where(is_missing, np.nan, array).astype(float)
    return np.where(is_missing, "", array.astype(object)).astype(str)


def columns_of(table: NDArray[Any]) -> list[str]:
    """Empty for those of a matrix."""
    return list(table.dtype.names or [""] * (table.shape[1] if table.ndim > 1 else 1))
