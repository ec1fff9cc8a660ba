"""Tables of events, a chunk at a time, sorted into each patient's timeline."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo

import msgspec
import numpy as np
import pandas as pd

from fhir_mapping.bulk.parcels import Parcels
from fhir_mapping.vocabulary.site import Vocabulary
from wardlight_models.sources.timeline import ARTERIAL, SPECIMEN, Event, Timeline, name_of

CHUNK_ROWS = 200_000
SUBJECT = "subject_id"

_TIMES = ("time", "known", "end")


class Timelines:
    """Each frame has `subject_id` and any of `Event`'s fields. With no `zone`, times are UTC."""

    def __init__(
        self, frames: Iterable[pd.DataFrame], vocabulary: Vocabulary, zone: tzinfo | None
    ) -> None:
        self._parcels = Parcels()
        self._vocabulary = vocabulary
        for frame in frames:
            events = frame.reindex(columns=[SUBJECT, *Event.__struct_fields__])
            events = self._thinned(events.dropna(subset=[SUBJECT, "code"]))
            for column in _TIMES:
                events[column] = _iso(events[column], "" if zone else "Z")
            cells = events.iloc[:, 1:].astype(object)
            rows = cells.where(cells.notna(), None).to_numpy()
            for subject, where in events.groupby(SUBJECT).indices.items():
                json = msgspec.json.encode(rows[where].tolist())[1:-1]
                self._parcels.add(str(subject).removesuffix(".0"), json)

    def __len__(self) -> int:
        return len(self._parcels)

    def __iter__(self) -> Iterator[Timeline]:
        return (Timeline(parcel, self._vocabulary) for parcel in self._parcels)

    def _thinned(self, events: pd.DataFrame) -> pd.DataFrame:
        """Most chart rows are of items that nothing maps, and one of each says as much."""
        names = events[["code", "description", "parents"]].drop_duplicates("code")
        unmapped = [
            code
            for code, *more in names.itertuples(index=False)
            if code.startswith("LAB//")
            and not code.startswith((SPECIMEN, *ARTERIAL))
            and not self._vocabulary.measures.find(
                *name_of(code, *(m if isinstance(m, str) else None for m in more)).coded,
                in_lab=False,
            )
        ]
        return events[~(events["code"].isin(unmapped) & events.duplicated([SUBJECT, "code"]))]


def _iso(column: "pd.Series[str]", suffix: str) -> "pd.Series[str]":
    times = pd.to_datetime(column, format="ISO8601")
    if times.dt.tz is not None:
        times, suffix = times.dt.tz_convert(None), "Z"
    texts = np.datetime_as_string(times.to_numpy("datetime64[s]"))
    return pd.Series(np.char.add(texts, suffix), column.index, object).where(times.notna())
