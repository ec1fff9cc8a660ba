"""Files and folders of FHIR, known by what they hold and not by their names."""

import gzip
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from msgspec import DecodeError, Raw
from msgspec.json import decode

from fhir_mapping.bulk.parcels import Parcels
from fhir_mapping.bulk.sorting import Sorter
from fhir_mapping.client.server import MOST_BYTES
from fhir_mapping.errors import InputError
from fhir_mapping.reading.decoding import NOT_JSON

# `wardlight export` keeps this file in its folder until the last download is whole.
UNFINISHED = ".unfinished-export.json"

_BLOCK = 4 * 1024 * 1024
_GZIP = b"\x1f\x8b"
_NAMED_AS_NDJSON = (".ndjson", ".jsonl")


def files_in(path: Path) -> list[Path]:
    """A file, or all under a folder but the hidden ones."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    if unfinished := next(path.rglob(UNFINISHED), None):
        raise InputError(
            f"The export in {unfinished.parent} is unfinished; run `wardlight export` again"
        )
    inside = (each for each in sorted(path.rglob("*")) if not each.is_dir())
    return [f for f in inside if not any(p.startswith(".") for p in f.relative_to(path).parts)]


class FhirFiles:
    """Sorts NDJSON and Bundles into `parcels`. `notes` says what was passed over.

    `other` is offered each JSON document that is no resource, and says whether it took it.
    """

    def __init__(
        self,
        other: Callable[[Path, bytes], bool] = lambda *_: False,
        parcels: Parcels | None = None,
    ) -> None:
        self.parcels = Parcels() if parcels is None else parcels
        self.notes: list[str] = []
        self._sorter = Sorter(self.parcels)
        self._other = other

    def read(self, paths: Sequence[Path], advance: Callable[[int], None] = lambda _: None) -> None:
        """`advance` is told of each further stretch of bytes read."""
        holds_fhir: dict[Path, bool] = {}
        for path in paths:
            files = files_in(path)
            for file in files:
                if file.resolve() not in holds_fhir:
                    holds_fhir[file.resolve()] = self._read_file(file, advance)
            others = [file for file in files if not holds_fhir[file.resolve()]]
            if len(others) == len(files):
                raise InputError(f"{path} holds no FHIR: {_why_not(path)}")
            # A server may export a type as an empty file, and a client may add its own log.
            for file, line in filter(itemgetter(1), ((f, _first_line(f)) for f in others)):
                is_named = set(_NAMED_AS_NDJSON) & {suffix.lower() for suffix in file.suffixes}
                if is_named and not _is_json(line):
                    raise InputError(f"{file} holds no FHIR: it is damaged or not NDJSON")
                self.notes.append(f"{file} is not FHIR JSON, and was passed over")
        if unowned := self._sorter.unowned:
            self.notes.append(f"Resources that name no patient, left out: {unowned:,}")
        if complaints := self._sorter.complaints:
            self.notes.append(f"Records may be missing. Errors from their server: {complaints:,}")

    def _read_file(self, path: Path, advance: Callable[[int], None]) -> bool:
        add, good, bad, first_bad = self._sorter.add, 0, 0, 0
        for before, documents in _documents(path, advance):
            for number, json in enumerate(documents, before + 1):
                try:
                    add(json)
                except NOT_JSON:
                    if not json.strip():
                        continue
                    if not self._other(path, json):
                        bad, first_bad = bad + 1, first_bad or number
                        continue
                good += 1
        if good and bad:
            self.notes.append(
                f"{path}: lines that are not FHIR JSON, left out: {bad:,} (first: line {first_bad})"
            )
        return good > 0


def _why_not(path: Path) -> str:
    if path.is_dir():
        return "no file in it is a Bundle, a hook request or NDJSON"
    with _opened(path) as (_, stream):
        text = stream.read(MOST_BYTES).removeprefix(BOM_UTF8)
    try:
        decode(text, type=Raw)
    except DecodeError as error:
        # msgspec names the fault and its place, and quotes nothing.
        return str(error) if text.strip() else "it is empty"
    except NOT_JSON:
        return "it is not UTF-8, or is nested too deeply"
    return "it is JSON, but no resource or hook request"


def _first_line(path: Path) -> bytes:
    with _opened(path) as (_, stream):
        return stream.read(_BLOCK).removeprefix(BOM_UTF8).strip().partition(b"\n")[0]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, BufferedIOBase]]:
    """The file, and its content without compression."""
    try:
        with path.open("rb") as file:
            yield file, gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is a damaged or incomplete gzip file") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None


def _documents(path: Path, advance: Callable[[int], None]) -> Iterator[tuple[int, list[bytes]]]:
    """The lines a block at a time, each with the count before it; or one document of many lines."""
    with _opened(path) as (file, stream):
        text = stream.read(_BLOCK).removeprefix(BOM_UTF8)
        if text.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise InputError(f"{path} is UTF-16 text; save it as UTF-8")
        first_line, line_end, _ = text.lstrip().partition(b"\n")
        is_array = first_line.startswith(b"[")
        if is_array or (first_line.startswith(b"{") and not (line_end and _is_json(first_line))):
            text += stream.read(MOST_BYTES)
            if _is_json(text):
                yield 0, [bytes(r) for r in decode(text, type=list[Raw])] if is_array else [text]
                text = b""
        count = position = 0
        while text:
            more = stream.read(_BLOCK)
            lines = text.replace(b"\n" + BOM_UTF8, b"\n").split(b"\n")
            text = lines.pop() + more if more else b""
            if len(text) > MOST_BYTES + _BLOCK:
                raise InputError(f"{path} has a line over {MOST_BYTES >> 20} MB; use NDJSON")
            yield count, lines
            count += len(lines)
            if file.seekable():
                advance(file.tell() - position)
                position = file.tell()


def _is_json(text: bytes) -> bool:
    try:
        decode(text, type=Raw)
    except NOT_JSON:
        return False
    return True
