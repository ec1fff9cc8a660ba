"""FHIR's dates and times as seconds since 1970."""

from datetime import UTC, datetime, timedelta, tzinfo
from math import inf, isnan, nan

from fhir_mapping.reading.resources import Period

# An EHR's clock may run this far ahead before its newest entries count as "in the future".
CLOCK_SKEW = 300.0

_DATE_LENGTH = len("2027-01-04")
# Databases write the years 1 and 9999 for "unknown" and "not yet".
_REAL_YEARS = range(2, 9999)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WRITABLE = (
    datetime(1, 1, 2, tzinfo=UTC).timestamp(),
    datetime(9999, 12, 31, tzinfo=UTC).timestamp(),
)


def in_utc(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


def timestamp(seconds: float) -> str:
    """To the second, in UTC."""
    return in_utc(int(min(max(seconds, _WRITABLE[0]), _WRITABLE[1])))


class Instants(dict[str | None, float]):
    """Parses each distinct time once. NaN stands for anything without a time of day."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone

    def __missing__(self, text: str | None) -> float:
        seconds = nan
        if text and len(text) > _DATE_LENGTH:
            try:
                is_leap_second = text[17:19] == "60"
                moment = datetime.fromisoformat(
                    f"{text[:17]}59{text[19:]}" if is_leap_second else text
                )
                if moment.year in _REAL_YEARS:
                    seconds = (
                        moment if moment.tzinfo else moment.replace(tzinfo=self._zone)
                    ).timestamp()
            except (ValueError, OverflowError):
                pass
        self[text] = seconds
        return seconds


class Clock:
    """Reads times in a site's zone (None is this machine's) and against the present.

    `now` is `inf` for a record that is read as history.
    """

    def __init__(self, zone: tzinfo | None, now: float) -> None:
        self.zone = zone
        self.now = now
        self.instants = Instants(zone)

    def span(self, text: str | None) -> tuple[float, float]:
        """The first and last moment of a year, a month, a day or a time; NaN if it is none."""
        if not text or len(text) > _DATE_LENGTH:
            return self.instants[text], self.instants[text]
        try:
            year, month, day, *_ = *map(int, text.split("-")), 1, 1
            if year not in _REAL_YEARS:
                return nan, nan
            first = datetime(year, month, day, tzinfo=self.zone)
            match text.count("-"):
                case 0:
                    after = first.replace(year=year + 1)
                case 1:
                    after = (first + timedelta(days=31)).replace(day=1)
                case _:
                    after = first + timedelta(days=1)
            return first.timestamp(), after.timestamp() - 1
        except (ValueError, OverflowError):
            return nan, nan

    def start(self, text: str | None, otherwise: float = nan) -> float:
        """When something began. A moment just ahead of the clock is now."""
        first = self.span(text)[0]
        if isnan(first):
            return otherwise
        return min(first, self.now) if first <= self.now + CLOCK_SKEW else first

    def end(self, text: str | None, otherwise: float = inf) -> float:
        last = self.span(text)[1]
        return otherwise if isnan(last) else last

    def known(self, text: str | None, otherwise: float = nan) -> float:
        """By when something so dated was surely written down; what is in hand is known now."""
        return min(self.end(text, otherwise), self.now)

    def period(self, period: Period | None, start: float = -inf) -> tuple[float, float]:
        period = period or Period()
        return self.start(period.start, start), self.end(period.end)
