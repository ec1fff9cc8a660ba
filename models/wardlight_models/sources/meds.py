"""The Medical Event Data Standard: `data/**/*.parquet`, described by `metadata/codes.parquet`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pyarrow import parquet

from fhir_mapping.errors import InputError
from wardlight_models.sources.frames import CHUNK_ROWS, SUBJECT

_REQUIRED = (SUBJECT, "time", "code")
# The standard's two values, and the extra columns that its OMOP converters write.
_OPTIONAL = {"numeric_value": "number", "text_value": "text", "unit": "unit", "end": "end"}


def recognises(folder: Path) -> bool:
    return any(folder.glob("data/**/*.parquet"))


def frames(folder: Path) -> Iterator[pd.DataFrame]:
    codes = _codes(folder / "metadata" / "codes.parquet")
    for path in sorted(folder.glob("data/**/*.parquet")):
        with parquet.ParquetFile(path) as file:
            present = file.schema_arrow.names
            if absent := [name for name in _REQUIRED if name not in present]:
                raise InputError(f"{path} is not MEDS: it has no column {absent[0]}")
            if "value" in present and "numeric_value" not in present:
                raise InputError(f"{path} is not MEDS: its `value` must be `numeric_value`")
            columns = [*_REQUIRED, *(name for name in _OPTIONAL if name in present)]
            for batch in file.iter_batches(CHUNK_ROWS, columns=columns):
                events = batch.to_pandas().rename(columns=_OPTIONAL)
                yield events.astype({"code": object}).join(codes, on="code")


def _codes(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path) if path.exists() else pd.DataFrame()
    table = table.reindex(columns=["code", "description", "parent_codes"]).astype(object)
    table["parents"] = table.pop("parent_codes").map(" ".join, na_action="ignore")
    return table.drop_duplicates("code").set_index("code")
