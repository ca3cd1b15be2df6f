"""The report's rows as pandas DataFrames."""

from collections.abc import Sequence
from typing import Literal, get_args

import pandas as pd

from ...plugins.plugin_utils.records.client_result import ClientResult
from ...plugins.plugin_utils.records.record import Provenance, Record, StatedLayout
from .rows import Row

Dtype = Literal["boolean", "Int64", "float64", "string", "object"]

# These can hold a missing value, so a count with a gap stays a whole number.
_DTYPES: dict[object, Dtype] = {bool: "boolean", int: "Int64", float: "float64", str: "string"}
_DECLARED = {
    name: field.annotation
    for model in (ClientResult, Provenance, StatedLayout, Record)
    for name, field in model.model_fields.items()
}


def to_frame(rows: Sequence[Row]) -> pd.DataFrame:
    columns = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    return pd.DataFrame({name: pd.Series(values, dtype=_dtype(name, values)) for name, values in columns.items()})


def _dtype(column: str, values: Sequence[object]) -> Dtype:
    """Return the type of a column. An empty one takes the type of the record's field, or else holds figures."""
    kinds = {type(value) for value in values if value is not None}
    if not kinds:
        declared = _DECLARED.get(column)
        return next((_DTYPES[kind] for kind in (declared, *get_args(declared)) if kind in _DTYPES), "float64")
    if all(issubclass(kind, int | float) for kind in kinds) and not kinds <= {bool, int}:
        return "float64"
    if len(kinds) > 1 or any(isinstance(value, int) and abs(value) >= 2**63 for value in values):
        return "object"
    return _DTYPES.get(kinds.pop(), "object")
