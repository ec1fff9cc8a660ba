"""The requests of a long export, which wait out a busy server and renew their token."""

from collections.abc import Collection, Mapping
from http import HTTPStatus
from time import sleep
from urllib.parse import urljoin, urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from fhir_mapping.bulk.access import PATIENCE_SECONDS, Access
from fhir_mapping.client.server import FetchError, is_under
from fhir_mapping.errors import InputError

ATTEMPTS = 5

_PASSING = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
_MOST_REDIRECTS = 5
_MOST_REFUSALS = 200
_LONGEST_PAUSE = 3600.0
_LONGEST_BACK_OFF = 60.0
_SHORTEST_PAUSE = 0.25


def pause(attempt: int, response: requests.Response | None = None) -> None:
    """As long as `Retry-After` says, in seconds or as a date; else longer each time."""
    seconds = min(_SHORTEST_PAUSE * 2 ** min(attempt, 10), _LONGEST_BACK_OFF)
    if response is not None and (asked := response.headers.get("Retry-After")):
        try:
            seconds = min(max(Retry().parse_retry_after(asked), _SHORTEST_PAUSE), _LONGEST_PAUSE)
        except InvalidHeader:
            seconds = max(seconds, 1)
    sleep(seconds)


class Transfer:
    """The token goes only to the FHIR server's own origin and to the URLs that are `trusted`."""

    def __init__(self, access: Access, trusted: Collection[str] = ()) -> None:
        self._access = access
        self._trusted = (urljoin(access.base, "/"), *trusted)
        self._session = requests.Session()

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        with_token: bool = True,
    ) -> requests.Response:
        """The answer's body is not yet read."""
        failures = 0
        for attempt in range(_MOST_REFUSALS):
            try:
                response = self._follow(method, url, headers, body, with_token)
            except requests.RequestException:
                if (failures := failures + 1) == ATTEMPTS:
                    raise FetchError("could not be reached") from None
                pause(failures)
                continue
            if response.status_code == HTTPStatus.UNAUTHORIZED and with_token and not attempt:
                self._access.forget_token()
            elif response.status_code == HTTPStatus.FORBIDDEN and with_token:
                if not self._access.ask_for_all_types():
                    return response
            elif response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
                pause(attempt, response)
            elif response.status_code in _PASSING and (failures := failures + 1) < ATTEMPTS:
                pause(failures, response)
            else:
                return response
            response.close()
        raise FetchError("stayed too busy to answer")

    def _follow(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, token: bool
    ) -> requests.Response:
        for redirects in range(_MOST_REDIRECTS):
            if not is_under(url, url):
                raise FetchError("gave a link that is not a plain URL")
            self._access.check_private(url, "A link that the server gave")
            is_trusted = any(is_under(url, base) for base in self._trusted)
            if token and not is_trusted and not redirects:
                origin = urlsplit(url)._replace(path="", query="", fragment="").geturl()
                raise InputError(
                    f"The server wants its token sent to {origin}. If that is the EHR's own "
                    f"address, add --trust {origin}"
                )
            bearer = self._access.server().token if token and is_trusted else None
            response = self._session.request(
                method,
                url,
                data=body,
                headers={**headers, **({"Authorization": f"Bearer {bearer}"} if bearer else {})},
                auth=lambda request: request,  # or a .netrc file would replace the token
                timeout=PATIENCE_SECONDS,
                stream=True,
                allow_redirects=False,
            )
            if not response.is_redirect:
                return response
            response.close()
            url = urljoin(url, response.headers["Location"])
        raise FetchError("kept redirecting")
