"""Resources sorted by patient on disk, so that an export in any order need not fit in memory."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple
from weakref import finalize

from msgspec import Raw
from msgspec.json import Decoder, decode, encode

from fhir_mapping.errors import InputError
from fhir_mapping.reading.decoding import NOT_JSON, decode_leniently
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.resources import AnyResource

HELD_BYTES = 64 * 1024 * 1024

_RESOURCES = Decoder(list[AnyResource])
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA page_size = 32768;
    CREATE TABLE own (patient TEXT, needs BLOB, json BLOB);
    CREATE TABLE shared (name TEXT, needs BLOB, json BLOB);
    CREATE INDEX by_patient ON own (patient);
    CREATE INDEX by_name ON shared (name);
"""


class Parcel(NamedTuple):
    """A patient's resources as a JSON array: cheap to hand to another process, which opens it."""

    patient_id: str
    json: bytes

    @property
    def size(self) -> int:
        return len(self.json)

    def open(self) -> Record:
        try:
            return Record(_RESOURCES.decode(self.json))
        except NOT_JSON:
            return Record(map(decode_leniently, decode(self.json, type=list[Raw])))


class Parcels:
    """Filled first, then read any number of times, in the order of the patients' ids.

    `needs` names the shared resources, such as Locations, that a resource refers to.
    """

    def __init__(self, held_bytes: int = HELD_BYTES) -> None:
        # A database without a name is a private temporary file that not even a kill leaves behind.
        self._database = sqlite3.connect("", check_same_thread=False)
        finalize(self, self._database.close)
        self._database.executescript(_TABLES)
        self._room = self._held_bytes = held_bytes
        self._own: defaultdict[str, list[bytes]] = defaultdict(list)
        self._needs: defaultdict[str, set[str]] = defaultdict(set)
        self._shared: list[tuple[str, bytes, bytes]] = []

    def add(self, patient_id: str, json: bytes, needs: Iterable[str] = ()) -> None:
        self._own[patient_id].append(json)
        if needs:
            self._needs[patient_id].update(needs)
        self._room -= len(json)
        if self._room < 0:
            self._write()

    def share(self, name: str, json: bytes, needs: Iterable[str]) -> None:
        self._shared.append((name, encode(list(needs)), json))
        self._room -= len(json)
        if self._room < 0:
            self._write()

    def __len__(self) -> int:
        self._write()
        return int(self._database.execute("SELECT count(DISTINCT patient) FROM own").fetchone()[0])

    def __iter__(self) -> Iterator[Parcel]:
        self._write()
        rows = self._database.execute("SELECT * FROM own ORDER BY patient, rowid")
        for patient_id, group in groupby(rows, itemgetter(0)):
            _, needs, parts = zip(*group, strict=True)
            shared = self._referred_to({name for each in needs for name in decode(each)})
            yield Parcel(patient_id, b"[%b]" % b",".join([*parts, *shared]))

    def _referred_to(self, names: set[str]) -> Iterator[bytes]:
        waiting = sorted(names)
        for name in waiting:
            rows = self._database.execute("SELECT needs, json FROM shared WHERE name = ?", (name,))
            for needs, json in rows:
                yield json
                waiting += (further := sorted(set(decode(needs)) - names))
                names.update(further)

    def _write(self) -> None:
        own = (
            (patient_id, encode(self._needs.pop(patient_id, ())), b",".join(parts))
            for patient_id, parts in self._own.items()
        )
        try:
            with self._database:
                self._database.executemany("INSERT INTO own VALUES (?, ?, ?)", own)
                self._database.executemany("INSERT INTO shared VALUES (?, ?, ?)", self._shared)
        except sqlite3.OperationalError as error:
            raise InputError(
                f"Cannot sort the records by patient ({error}). Set TMPDIR to a folder with as "
                "much room as the files take uncompressed."
            ) from None
        self._own.clear()
        self._shared.clear()
        self._room = self._held_bytes
