"""A column of times as people and spreadsheets write them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import product
from pathlib import Path

from fhir_mapping.errors import InputError

_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_EITHER = (
    "%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y",
    "%d-%b-%Y", "%d-%b-%y",
)  # fmt: skip
_DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")
_HAS_A_CLOCK = re.compile(r"\d:\d\d")
_ADVICE = "write times like 2027-01-04 13:30"


def read_times(path: Path, cells: Mapping[int, str], zone: tzinfo | None) -> dict[int, float]:
    """The time of each line that has one. The whole column decides if the day or month is first."""
    texts = {line: " ".join(text.replace(",", " ").split()) for line, text in cells.items() if text}
    for line, text in texts.items():
        if not _HAS_A_CLOCK.search(text):
            raise InputError(f"{path}, line {line}: the time of day is missing; {_ADVICE}")
    readings = [_read(texts, _EITHER + dates, zone) for dates in (_DAY_FIRST, _MONTH_FIRST)]
    whole = [reading for reading in readings if len(reading) == len(texts)]
    if not whole:
        line = min(texts.keys() - max(readings, key=len).keys())
        raise InputError(f"{path}, line {line}: this is not a time like the others; {_ADVICE}")
    if whole[0] != whole[-1]:
        raise InputError(f"{path}: its dates could be day first or month first; {_ADVICE}")
    return whole[0]


def _read(
    texts: Mapping[int, str], dates: tuple[str, ...], zone: tzinfo | None
) -> dict[int, float]:
    forms = [f"{date} {clock}" for date, clock in product(dates, _CLOCKS)]
    times = {}
    for line, text in texts.items():
        with suppress(ValueError, OverflowError):
            moment = _parse(text, forms)
            times[line] = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    return times


def _parse(text: str, forms: list[str]) -> datetime:
    """The form that fits is moved to the front, since a column seldom has two."""
    for number, form in enumerate(forms if not re.match(r"\d{4}-\d\d-\d\dT", text) else ()):
        with suppress(ValueError):
            moment = datetime.strptime(text, form)  # noqa: DTZ007
            forms.insert(0, forms.pop(number))
            return moment
    return datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
