"""A private key from a file, and the JWTs that it signs."""

from pathlib import Path
from typing import Any

import jwt
import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from fhir_mapping.errors import InputError
from fhir_mapping.sheets import read_text

_CURVE_ALGORITHMS = {256: "ES256", 384: "ES384", 521: "ES512"}
_NOT_A_KEY = (ValueError, TypeError, KeyError, StopIteration, UnsupportedAlgorithm, jwt.PyJWTError)


class SigningKey:
    """From PEM, a JWK, or a JWK Set that holds a private key."""

    def __init__(self, path: Path) -> None:
        try:
            key, self._kid = _parse(read_text(path).strip())
        except _NOT_A_KEY:
            key = None
        if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
            raise InputError(f"{path} is not an unencrypted RSA or EC private key, as PEM or JWK")
        self._key = key

    def sign(self, claims: dict[str, Any], kid: str | None = None) -> str:
        algorithm = _CURVE_ALGORITHMS.get(self._key.key_size, "RS384")
        headers = {"kid": name} if (name := kid or self._kid) else {}
        return jwt.encode(claims, jwt.Key.load(self._key, algorithm), algorithm, headers)


def _parse(text: str) -> tuple[object, str | None]:
    if not text.startswith("{"):
        return load_pem_private_key(text.encode(), None), None
    document = msgspec.json.decode(text)
    private = next(each for each in document.get("keys", [document]) if "d" in each)
    return jwt.PyJWK(private).key, private.get("kid")
