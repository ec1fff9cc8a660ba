"""The kinds of value that settings hold, each checked and put in one spelling."""

from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, StringConstraints, ValidationInfo

from cdshooks.addresses import is_loopback

_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_private_in_transit(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(parts.hostname or "")


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the settings file, wherever the command is run from."""
    if "\0" in str(path):
        raise ValueError("is not a file name")
    folder: Path = info.context or Path.cwd()
    return folder / path


def _split(url: str) -> SplitResult:
    parts = urlsplit(url)
    plain = url.isascii() and url.isprintable() and not set(url) & set(" \\#*")
    if not (plain and parts.scheme in _DEFAULT_PORTS and parts.hostname and parts.port != 0):
        raise ValueError("must be a URL such as https://host.example.org")
    if parts.username is not None:
        raise ValueError("must not hold a user name or password")
    return parts


def _url(url: str) -> str:
    _split(url)
    return url


def _base_url(url: str) -> str:
    if _split(url).query:
        raise ValueError("must not have a query")
    return url.rstrip("/?")


def _origin(url: str) -> str:
    parts = _split(url.rstrip("/"))
    if parts.path or parts.query or set(url) & set(";,'\""):
        raise ValueError("must be an origin: scheme, host and port, with no path")
    host = parts.netloc.lower().removesuffix(f":{_DEFAULT_PORTS[parts.scheme]}")
    return f"{parts.scheme}://{host}"


def _zone(name: object) -> object:
    if not isinstance(name, str):
        return name
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        spelled = name.strip().replace(" ", "_").lower()
        for known in available_timezones():
            if known.lower() == spelled:
                return ZoneInfo(known)
        raise ValueError("must be a time zone such as America/Chicago") from None


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _any_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_any_case)
OneOrMany = BeforeValidator(_one_or_many)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Url = Annotated[Text, AfterValidator(_url)]
BaseUrl = Annotated[Text, AfterValidator(_base_url)]
Origins = Annotated[tuple[Annotated[Text, AfterValidator(_origin)], ...], OneOrMany]
File = Annotated[Path, AfterValidator(beside_the_file)]
Zone = Annotated[ZoneInfo, BeforeValidator(_zone)]
