"""Bulk Data `$export` (https://hl7.org/fhir/uv/bulkdata/export.html), to a folder of NDJSON."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode, urljoin

import msgspec
import requests

from fhir_mapping.bulk.access import Access, answer_in
from fhir_mapping.bulk.folder import ExportFolder
from fhir_mapping.bulk.transfer import ATTEMPTS, Transfer, pause
from fhir_mapping.client.server import MOST_BYTES, FetchError, Reply
from fhir_mapping.reading.decoding import NOT_JSON, decode_resource
from fhir_mapping.reading.resources import Element, Link, OperationOutcome

ERRORS = "errors"

_KICK_OFF = {"Accept": "application/fhir+json", "Prefer": "respond-async"}
_STATUS = {"Accept": "application/json"}
_FILE = {"Accept": "application/fhir+ndjson"}
_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_MOST_MANIFEST_PAGES = 10_000
_LONGEST_REASON = 200


class Request(NamedTuple):
    """With no `group`, the whole server is exported, or else all its patients."""

    types: Sequence[str]
    group: str | None = None
    type_filters: Sequence[str] = ()

    def parameters(self) -> list[tuple[str, str]]:
        return [("_type", ",".join(self.types)), *(("_typeFilter", f) for f in self.type_filters)]

    def levels(self) -> list[str]:
        return [f"Group/{quote(self.group, safe='')}/"] if self.group else ["", "Patient/"]


class _File(Element):
    url: str
    type: str = "Resource"
    count: int | None = None


class _Manifest(Element):
    output: list[_File]
    requires_access_token: bool = False
    error: list[_File] | None = None
    outcome: list[_File] | None = None  # the next version's name for `error`
    link: list[Link] | None = None


class Export:
    """`say` is told what is happening, in a few words and as a share done where that is known."""

    def __init__(
        self,
        access: Access,
        request: Request,
        trusted: Sequence[str] = (),
        say: Callable[[str, float | None], None] = lambda *_: None,
    ) -> None:
        self._base, self._request, self._say = access.base, request, say
        self._transfer = Transfer(access, trusted)

    def run(self, path: Path) -> Counter[str]:
        """Lines written, by resource type. Run again after any interruption, it carries on."""
        folder = ExportFolder(path, msgspec.json.encode([self._base, self._request]).decode())
        pages = None
        if folder.job:
            try:
                pages = list(self._manifest(folder.job))
            except FetchError as error:
                if error.status not in _GONE:
                    raise
        if pages is None:
            folder.begin(self._kick_off())
        try:
            lines = self._download(pages or list(self._manifest(folder.job or "")), folder)
        except _SpentError as error:
            folder.begin()
            raise FetchError(f"{error}; run this again for a new export") from None
        folder.finish()
        with suppress(FetchError):
            self._transfer.send("DELETE", folder.job or "", _STATUS).close()
        return lines

    def _kick_off(self) -> str:
        self._say("Asking for the export", None)
        parameters, refusals = self._request.parameters(), []
        for level in self._request.levels():
            url = f"{self._base}/{level}$export"
            answer = self._transfer.send("GET", f"{url}?{urlencode(parameters)}", _KICK_OFF)
            if answer.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
                named = [{"name": name, "valueString": value} for name, value in parameters]
                body = msgspec.json.encode({"resourceType": "Parameters", "parameter": named})
                headers = _KICK_OFF | {"Content-Type": "application/fhir+json"}
                answer = self._transfer.send("POST", url, headers, body)
            reply = _read(answer)
            if reply.status == HTTPStatus.ACCEPTED and "Content-Location" in reply.headers:
                return urljoin(url, reply.headers["Content-Location"])
            refusals.append(f"answered HTTP {reply.status} to the export request{_reason(reply)}")
        raise FetchError(refusals[0])

    def _manifest(self, job: str) -> Iterator[_Manifest]:
        url: str | None = job
        for _ in range(_MOST_MANIFEST_PAGES):
            if url is None:
                return
            yield (page := answer_in(self._when_done(url), _Manifest, "the export's manifest"))
            url = next((link.url for link in page.link or () if link.relation == "next"), None)
        raise FetchError("sent a manifest without end")

    def _when_done(self, url: str) -> Reply:
        for attempt in count():
            reply = _read(answer := self._transfer.send("GET", url, _STATUS))
            if reply.status != HTTPStatus.ACCEPTED:
                break
            percent = re.search(r"(\d+(?:\.\d+)?) ?%", reply.headers.get("X-Progress", ""))
            self._say("Waiting for the server", float(percent[1]) / 100 if percent else None)
            pause(attempt, answer)
        if reply.status == HTTPStatus.INTERNAL_SERVER_ERROR:
            raise _SpentError("failed to make the export", HTTPStatus.GONE)
        return reply

    def _download(self, pages: list[_Manifest], folder: ExportFolder) -> Counter[str]:
        files = [
            (kind or re.sub(r"[^A-Za-z]", "", file.type)[:64] or "Resource", file, page)
            for page in pages
            for kind, listed in (("", page.output), (ERRORS, page.error or page.outcome or []))
            for file in listed
        ]
        lines: Counter[str] = Counter()
        for number, (kind, file, page) in enumerate(files):
            self._say("Downloading", number / len(files))
            path = folder.drafts / f"{kind}.{number:04}.ndjson"
            if not path.exists():
                self._fetch(file, path, with_token=page.requires_access_token)
            lines[kind] += _count(path)
        return lines

    def _fetch(self, file: _File, path: Path, *, with_token: bool) -> None:
        part, url = path.with_suffix(".part"), urljoin(f"{self._base}/", file.url)
        for attempt in range(ATTEMPTS):
            with self._transfer.send("GET", url, _FILE, with_token=with_token) as answer:
                if (status := answer.status_code) in _GONE:
                    raise _SpentError("no longer has a file of the export")
                if status != HTTPStatus.OK:
                    raise FetchError(f"answered HTTP {status} for a file of the export", status)
                with suppress(requests.RequestException):
                    with part.open("wb") as stream:
                        stream.writelines(answer.iter_content(1 << 20))
                    if _count(part) >= (file.count or 0):
                        part.replace(path)
                        return
            pause(attempt)
        raise FetchError("kept cutting a file short; run this again to carry on")


class _SpentError(FetchError):
    """The job is of no more use."""


def _count(path: Path) -> int:
    with path.open("rb") as stream:
        return sum(not line.isspace() for line in stream)


def _read(answer: requests.Response) -> Reply:
    body = bytearray()
    try:
        with answer:
            for chunk in answer.iter_content(1 << 16):
                body += chunk
                if len(body) > MOST_BYTES:
                    raise FetchError(f"sent more than {MOST_BYTES >> 20} MB")
    except requests.RequestException:
        raise FetchError("broke off its answer; run this again to carry on") from None
    return Reply(answer.status_code, answer.headers, bytes(body))


def _reason(reply: Reply) -> str:
    """Why a kick-off was refused. Other refusals may quote a token or a record, so stay unsaid."""
    with suppress(*NOT_JSON):
        outcome = decode_resource(reply.body)
        if reply.status == HTTPStatus.BAD_REQUEST and isinstance(outcome, OperationOutcome):
            said = " ".join(issue.diagnostics or "" for issue in outcome.issue or ())
            if plain := "".join(filter(str.isprintable, said[:_LONGEST_REASON])).strip():
                return f" ({plain})"
    return ""
