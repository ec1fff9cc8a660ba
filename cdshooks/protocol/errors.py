"""The one shape of every HTTP error."""

from http import HTTPStatus


class RefusedError(Exception):
    """A call that gets no cards. `code` is a FHIR issue type; the message holds no patient data."""

    def __init__(self, status: HTTPStatus, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
