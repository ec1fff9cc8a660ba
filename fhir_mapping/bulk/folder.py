"""The folder of an export, whose files appear only once all of them are whole."""

import shutil
from pathlib import Path

import msgspec

from fhir_mapping.bulk.files import UNFINISHED
from fhir_mapping.errors import InputError


class _Unfinished(msgspec.Struct):
    request: str
    job: str | None = None
    format_version: int = 1


class ExportFolder:
    """Files are written under `drafts`. `job` is what an earlier run of this `request` began."""

    def __init__(self, path: Path, request: str) -> None:
        self.path, self.drafts = path, path / ".drafts"
        self._marker, self._state = path / UNFINISHED, _Unfinished(request)
        if self._marker.exists():
            try:
                self._state = msgspec.json.decode(self._marker.read_bytes(), type=_Unfinished)
            except ValueError:
                raise InputError(f"{self._marker} is damaged; delete {path}") from None
            if self._state.request != request:
                raise InputError(f"{path} holds a different unfinished export; name a new folder")
        elif path.exists() and any(path.iterdir()):
            raise InputError(f"{path} is not empty; name a new folder")

    @property
    def job(self) -> str | None:
        return self._state.job

    def begin(self, job: str | None = None) -> None:
        """Start afresh. What an earlier job delivered is no part of this one."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if self._marker.exists():
            shutil.rmtree(self.drafts, ignore_errors=True)
            for earlier in self.path.glob("*.ndjson"):
                earlier.unlink()
        self._state.job = job
        self.drafts.mkdir(0o700)
        (draft := self.drafts / UNFINISHED).write_bytes(msgspec.json.encode(self._state))
        draft.replace(self._marker)

    def finish(self) -> None:
        for draft in self.drafts.glob("*.ndjson"):
            draft.replace(self.path / draft.name)
        self._marker.unlink()
        shutil.rmtree(self.drafts)
