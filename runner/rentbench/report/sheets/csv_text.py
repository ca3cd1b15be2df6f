"""The CSV files. Text in them never becomes a formula."""

import pandas as pd

from ...plugins.plugin_utils.text import one_line

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(frame: pd.DataFrame) -> str:
    if frame.empty:
        return ""
    texts = {}
    for name, values in frame.select_dtypes(["string", "object"]).items():
        written = {value: _csv_text(value) for value in set(values.tolist()) if not pd.isna(value)}
        if any(text != value for value, text in written.items()):  # mapping a column is slow, and seldom needed
            texts[str(name)] = values.map(written)
    return frame.assign(**texts).to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _csv_text(value: object) -> str:
    text = one_line(str(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
