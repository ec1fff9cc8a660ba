"""CSV files as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fhir_mapping.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 20
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by column name in lower case, with underscores for spaces


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_sheet(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that names every required column; empty rows are left out."""
    text = read_text(path)
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for _, cells in zip(range(_HEADER_WITHIN_ROWS), reader, strict=False):
                header = ["_".join(cell.casefold().replace("-", " ").split()) for cell in cells]
                if set(required) <= set(header):
                    return _rows(path, header, ((reader.line_num, row) for row in reader))
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    raise InputError(f"{path} has no header row with the columns {', '.join(required)}")


def _rows(path: Path, header: list[str], lines: Iterable[tuple[int, list[str]]]) -> list[Row]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}")
    rows = []
    for line, raw in lines:
        cells = [_unguarded(cell.strip()) for cell in raw]
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than the header has columns")
        if any(cells):
            rows.append(Row(line, dict(zip(header, cells + [""] * len(header), strict=False))))
    return rows


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_STARTS_A_FORMULA) else cell


def sheet_text(rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can become a formula; `read_sheet` undoes the guard."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(_STARTS_A_FORMULA) else c for c in row]
        for row in rows
    )
    return text.getvalue()
