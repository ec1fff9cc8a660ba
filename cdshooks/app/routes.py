"""Launch, callback and page.

A launch and then its session live in an encrypted cookie of their own, so that any worker can
serve them, and two patients open side by side can never be mixed up.
"""

import time
from http import HTTPStatus
from urllib.parse import urlsplit

from flask import Blueprint, g, make_response, redirect, render_template, request
from werkzeug import Response

from cdshooks.app import scopes_for, smart
from cdshooks.app.page import render_page
from cdshooks.app.sealing import Kind, Sealed, seal, unseal
from cdshooks.discovery import searches_for
from cdshooks.protocol.errors import RefusedError
from cdshooks.server.ehrs import Ehr
from cdshooks.server.runtime import runtime
from cdshooks.settings import SmartApp

_LARGEST_COOKIE = 3800
_REOPEN = "Open the app again from the patient's chart."

blueprint = Blueprint(
    "app", __name__, url_prefix="/app", template_folder="templates", static_folder="static"
)


@blueprint.get("/launch")
def launch() -> Response:
    issuer, launch_id = request.args.get("iss", "").rstrip("/"), request.args.get("launch")
    if not issuer or not launch_id:
        raise _refused(HTTPStatus.BAD_REQUEST, "Open this app from a patient's chart in the EHR.")
    ehr, client = _registration(issuer)
    scopes = scopes_for(searches_for(runtime().advisor.models, ehr.site.vocabulary))
    started, login_url = smart.begin(client, issuer, launch_id, " ".join(scopes))
    reply = redirect(login_url)
    _remember(reply, f"launch-{started.state}", "callback", started)
    return reply


@blueprint.get("/callback")
def callback() -> Response:
    state = request.args.get("state", "")
    started = _recall(smart.Launch, f"launch-{state}")
    if not started or started.state != state:
        message = (
            "This sign-in has lapsed, was not started in this browser, or had its cookie blocked."
        )
        raise _refused(HTTPStatus.BAD_REQUEST, f"{message} {_REOPEN}")
    ehr, client = _registration(started.issuer)
    if not (code := request.args.get("code")):
        raise _refused(HTTPStatus.FORBIDDEN, f"The EHR did not grant access. {_REOPEN}")
    session = smart.finish(client, started, code)
    if len(seal(session)) > _LARGEST_COOKIE:
        # A browser would drop this cookie, so the page is shown once and cannot be refreshed.
        reply: Response = make_response(render_page(ehr.site, session, time.time(), None))
    else:
        reply = redirect(_url(f"view/{state}"))
        _remember(reply, "session", f"view/{state}", session)
    _remember(reply, f"launch-{state}", "callback", None)
    return reply


@blueprint.get("/view/<state>")
def view(state: str) -> str:
    session = _recall(smart.Session, "session")
    if not session or session.state != state:
        raise _refused(HTTPStatus.UNAUTHORIZED, f"The session has ended. {_REOPEN}")
    ehr, _ = _registration(session.issuer)
    return render_page(ehr.site, session, time.time(), _url(f"view/{state}"))


@blueprint.errorhandler(RefusedError)
def explain(error: RefusedError) -> tuple[str, int]:
    return render_template("app/notice.html", message=str(error)), error.status


@blueprint.after_request
def protect(reply: Response) -> Response:
    # Until the EHR is known, the page holds only a notice, which any configured EHR may frame.
    ehrs = [g.ehr] if "ehr" in g else runtime().ehrs.values()
    origins = [origin for ehr in ehrs if ehr.smart for origin in ehr.smart.frame_origins]
    return with_policy(reply, f"frame-ancestors {' '.join(origins) or repr('none')}")


def with_policy(reply: Response, *directives: str) -> Response:
    """Nothing may load from another host, and no script or style may be inline."""
    strict = (
        *("default-src 'none'", "base-uri 'none'", "form-action 'none'"),
        *("style-src 'self'", "img-src 'self'", "script-src 'self'"),
    )
    reply.headers["Content-Security-Policy"] = "; ".join((*strict, *directives))
    reply.headers["Referrer-Policy"] = "no-referrer"
    return reply


@blueprint.app_template_global()
def app_asset(name: str) -> str:
    return urlsplit(_url(f"static/{name}")).path


def _url(path: str) -> str:
    return f"{runtime().settings.server.base_url}/app/{path}"


def _registration(issuer: str) -> tuple[Ehr, SmartApp]:
    """The EHR whose FHIR base this is. Only the demo takes an issuer that it has not listed."""
    for ehr in runtime().ehrs.values():
        is_own = issuer in ehr.site.fhir_bases or (
            ehr.site.any_loopback and ehr.site.allows(issuer)
        )
        if is_own and ehr.smart:
            g.ehr = ehr
            if ehr.shadow or runtime().settings.alerts.shadow:
                raise _refused(HTTPStatus.FORBIDDEN, "Wardlight is not yet in clinical use here.")
            return ehr, ehr.smart
    raise _refused(HTTPStatus.FORBIDDEN, "This EHR is not one that Wardlight is set up for.")


def _remember(reply: Response, name: str, path: str, contents: Sealed | None) -> None:
    """A partitioned cookie works in an EHR's frame even where third-party cookies are blocked."""
    url = urlsplit(_url(path))
    value, age = (seal(contents), int(contents.expires - time.time())) if contents else ("", 0)
    reply.set_cookie(
        name, value, age, path=url.path, httponly=True, samesite="None", partitioned=True
    )
    if url.scheme == "http":  # loopback, where not every browser keeps a secure cookie
        reply.set_cookie(f"plain-{name}", value, age, path=url.path, httponly=True, samesite="Lax")


def _recall(kind: type[Kind], name: str) -> Kind | None:
    return unseal(kind, request.cookies.get(name) or request.cookies.get(f"plain-{name}", ""))


def _refused(status: HTTPStatus, message: str) -> RefusedError:
    return RefusedError(status, "security", message)
