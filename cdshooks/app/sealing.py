"""State that a browser carries but can neither read nor alter, so that any worker can serve it."""

import hmac
import time
from base64 import urlsafe_b64encode
from typing import TypeVar

import msgspec
from cryptography.fernet import Fernet, InvalidToken

from cdshooks.server.runtime import runtime


class Sealed(msgspec.Struct, frozen=True, kw_only=True, array_like=True):
    expires: float


Kind = TypeVar("Kind", bound=Sealed)


def seal(contents: Sealed) -> str:
    return _cipher(type(contents)).encrypt(msgspec.json.encode(contents)).decode()


def unseal(kind: type[Kind], text: str) -> Kind | None:
    """None when it has expired, was altered, or was sealed as another kind."""
    try:
        contents = msgspec.json.decode(_cipher(kind).decrypt(text.encode()), type=kind)
    except (InvalidToken, msgspec.DecodeError):
        return None
    return contents if time.time() < contents.expires else None


def _cipher(kind: type[Sealed]) -> Fernet:
    key = hmac.digest(runtime().secret, f"{kind.__module__}.{kind.__name__}".encode(), "sha256")
    return Fernet(urlsafe_b64encode(key))
