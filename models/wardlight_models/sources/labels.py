"""Outcomes from a site's own spreadsheet, in place of those that the record gives."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from math import nan
from pathlib import Path

from fhir_mapping.errors import InputError
from fhir_mapping.sheets import Row, read_sheet, read_text
from wardlight_models.cohorts.outcomes import IN_ICU, Outcome
from wardlight_models.datasets.record import Pending, Record
from wardlight_models.sources.typed_times import read_times

_PATIENT = ("patient", "patient_id", "subject_id", "subject")
_TIME = ("time", "event_time", "datetime", "date_time", "date", "onset")
_EVENT = ("event", "outcome")
_VERDICTS = dict.fromkeys(("1", "1.0", "1,0", "yes", "y", "true"), 1.0)
_VERDICTS |= dict.fromkeys(("0", "0.0", "0,0", "no", "n", "false"), 0.0)
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


@dataclass(frozen=True)
class _Said:
    """What the sheet says of one patient: the `Record` fields of the same names."""

    events: Mapping[str, Sequence[float]]
    labels: Mapping[str, float]

    def of(self, record: Record) -> Record:
        return replace(
            record, events={**record.events, **self.events}, labels={**record.labels, **self.labels}
        )

    def after(self, read: Callable[[], Record]) -> Record:
        return self.of(read())


class Labels:
    """A sheet with a `patient` column, and a `time` of the event or a yes-or-no `label` or both.

    Without `label`, an unlisted patient had no event. With it, an unlisted patient was not
    reviewed, and is left out. `event` says which event or outcome a row is about.
    """

    def __init__(self, path: Path, outcomes: Sequence[Outcome], zone: tzinfo | None) -> None:
        self._path, self._outcomes = path, outcomes
        rows, patient = _read(path)
        columns = rows[0].cells.keys()
        time, event = (next((c for c in names if c in columns), "") for names in (_TIME, _EVENT))
        self._is_reviewed = "label" in columns
        if not (time or self._is_reviewed):
            raise InputError(f"{path} needs a column `time`, or a column `label`")
        times = read_times(path, {row.line: row.cells.get(time, "") for row in rows}, zone)
        self._lines: dict[str, int] = {}
        self._times: defaultdict[str, defaultdict[str, list[float]]]
        self._times = defaultdict(lambda: defaultdict(list))
        self._verdicts: defaultdict[str, dict[str, float]] = defaultdict(dict)
        self._named: dict[str, Sequence[str]] = {}
        self._is_timed = bool(times) or not self._is_reviewed
        for row in rows:
            try:
                self._take(row, row.cells[patient], row.cells.get(event, ""), times.get(row.line))
            except InputError as error:
                raise InputError(f"{path}, line {row.line}: {error}") from None
        self._seen: set[str] = set()
        self._by_plain_id = {_plain(name): name for name in self._lines}

    def _take(self, row: Row, patient: str, about: str, time: float | None) -> None:
        patient = patient.removeprefix("Patient/")
        if not patient:
            raise InputError("the patient is missing")
        if _ROUNDED_ID.fullmatch(patient):
            raise InputError("a spreadsheet has rounded this id; format the column as text")
        verdict = 1.0 if time is not None else 0.0
        if self._is_reviewed:
            verdict = _VERDICTS.get(row.cells["label"].casefold(), nan)
            if verdict != verdict and row.cells["label"]:
                raise InputError("the label must be yes or no, 1 or 0, or empty for not reviewed")
            if self._is_timed and (verdict == 1) != (time is not None):
                raise InputError("a label of yes needs a time, and any other label has none")
        self._lines.setdefault(patient, row.line)
        if not about and verdict != 1:
            judged = [outcome.name for outcome in self._outcomes]
        else:
            events, judged = self._meaning(about)
            self._named[events[0]] = self._named.get(events[0]) or events
            self._times[patient][events[0]] += [] if time is None else [time]
        for name in judged if verdict == verdict else ():
            if self._verdicts[patient].setdefault(name, verdict) != verdict and not self._is_timed:
                raise InputError("an earlier line gives this patient the opposite label")

    def _meaning(self, text: str) -> tuple[list[str], list[str]]:
        """The events that a row stands for, and the outcomes that it judges."""
        word = "_".join(text.casefold().replace("-", " ").split())
        for outcome in self._outcomes:
            if word == outcome.name or (not word and len(self._outcomes) == 1):
                if self._is_timed and IN_ICU in outcome.events:
                    raise InputError(f"{outcome.name} is a state, so give a label and no time")
                return list(outcome.events), [outcome.name]
        if judged := [outcome.name for outcome in self._outcomes if word in outcome.events]:
            if self._is_timed:
                return [word], judged
            raise InputError(f"a label without a time must be about all of {judged[0]}")
        known = dict.fromkeys(n for each in self._outcomes for n in (each.name, *each.events))
        raise InputError(f"the column `event` must say one of {', '.join(known)}")

    def applied(self, entries: Iterable[Record | Pending]) -> Iterator[Record | Pending]:
        for entry in entries:
            if isinstance(entry, Pending):
                yield entry._replace(read=partial(self._said(entry.patient_id).after, entry.read))
            else:
                yield self._said(entry.chart.patient.id).of(entry)

    def unmatched(self) -> int:
        """How many of the sheet's patients were not met. Ask once all records have been read."""
        absent = self._lines.keys() - self._seen
        if near := [name for name in absent if f"~{name}" in self._seen]:
            line = min(self._lines[name] for name in near)
            raise InputError(
                f"{self._path}, line {line}: the id matches a patient's but for letter case or "
                "leading zeros; format the column as text"
            )
        if len(absent) == len(self._lines):
            raise InputError(f"No patient of {self._path} is in the records; use their FHIR ids")
        return len(absent)

    def _said(self, patient: str) -> _Said:
        if patient in self._lines:
            self._seen.add(patient)
        elif similar := self._by_plain_id.get(_plain(patient)):
            self._seen.add(f"~{similar}")
        verdicts = self._verdicts.get(patient, {})
        times: Mapping[str, list[float]] = self._times.get(patient, {})
        events: dict[str, Sequence[float]] = {}
        if self._is_timed:
            named = (event for group in self._named.values() for event in group)
            events = {event: times.get(event, []) for event in named}
        labels = {
            outcome.name: verdicts.get(outcome.name, nan)
            for outcome in self._outcomes
            if self._is_reviewed and not (self._is_timed and outcome.name in verdicts)
        }
        return _Said(events, labels)


def _plain(patient: str) -> str:
    return patient.casefold().removesuffix(".0").lstrip("0")


def _read(path: Path) -> tuple[list[Row], str]:
    read_text(path)
    faults = []
    for column in _PATIENT:
        try:
            rows = read_sheet(path, (column,))
        except InputError as error:
            faults.append(error)
            continue
        if not rows:
            raise InputError(f"{path} has no rows under its header")
        if len(rows[0].cells) > 1:
            return rows, column
    telling = (fault for fault in faults if "no header row" not in str(fault))
    raise next(telling, InputError(f"{path} needs the columns `patient`, and `time` or `label`"))
