"""What an EHR sends. Unknown keys are ignored, and FHIR inside it is read leniently."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Raw, Struct, ValidationError, field
from msgspec.json import Decoder

from cdshooks.protocol.errors import RefusedError
from fhir_mapping.reading.decoding import (
    NOT_JSON,
    TooLargeError,
    check_entries,
    check_size,
    decode_resource,
)
from fhir_mapping.reading.resources import AnyResource, Bundle

PATIENT_VIEW, ORDER_SELECT, ORDER_SIGN = HOOKS = ("patient-view", "order-select", "order-sign")
MOST_DRAFTS = 1000

Prefetched = TypeVar("Prefetched")
# Epic's ids run to about 200 characters.
Id = Annotated[str, Meta(min_length=1, max_length=512, pattern=r"^[^\x00-\x1f]*\Z")]


class Context(Struct, rename="camel"):
    patient_id: Id
    user_id: Id
    encounter_id: Annotated[str, Meta(max_length=512, pattern=r"^[^\x00-\x1f]*\Z")] | None = None
    selections: Annotated[list[str], Meta(max_length=MOST_DRAFTS)] | None = None
    draft_orders: Raw = field(default_factory=lambda: Raw(b"null"))


class FhirAuthorization(Struct):
    access_token: Annotated[str, Meta(pattern=r"^[ -~]+\Z")]

    def __repr__(self) -> str:
        return "FhirAuthorization()"


class Request(Struct, Generic[Prefetched], rename="camel"):
    hook: str
    hook_instance: Id
    context: Context
    fhir_server: Annotated[str, Meta(max_length=2048)] | None = None
    fhir_authorization: FhirAuthorization | None = None
    prefetch: dict[str, Prefetched] | None = None


@dataclass(frozen=True, slots=True, repr=False)
class HookCall:
    hook: str
    hook_instance: str
    user_id: str
    patient_id: str
    encounter_id: str | None
    fhir_server: str | None
    access_token: str | None
    prefetch: dict[str, AnyResource | None]
    draft_orders: Bundle | None
    selections: list[str] | None  # None where every draft is meant

    @property
    def is_from_portal(self) -> bool:
        return any(kind in self.user_id.split("/")[:-1] for kind in ("Patient", "RelatedPerson"))


_IN_ONE_PASS = Decoder(Request[AnyResource | None])
_PIECEMEAL = Decoder(Request[Raw])


def decode_call(body: bytes | bytearray, hook: str | None = None) -> HookCall:
    """`hook` is the one that the called service answers; None takes any."""
    try:
        check_size(body)
        return _checked(*_decode(body[3:] if body.startswith(BOM_UTF8) else body), hook)
    except ValidationError as error:
        raise _invalid(f"The request is not a CDS Hooks call: {error}") from None
    except TooLargeError as error:
        raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too-long", str(error)) from None
    except RecursionError:
        raise _invalid("The request is nested too deeply") from None
    except NOT_JSON:
        raise _invalid("The request is not valid JSON in UTF-8") from None


def _decode(
    body: bytes | bytearray,
) -> tuple[Request[AnyResource | None] | Request[Raw], dict[str, AnyResource | None]]:
    try:
        whole = _IN_ONE_PASS.decode(body)
    except ValidationError:
        pieces = _PIECEMEAL.decode(body)
        return pieces, {key: decode_resource(raw) for key, raw in (pieces.prefetch or {}).items()}
    for resource in (prefetch := whole.prefetch or {}).values():
        check_entries(resource)
    return whole, prefetch


def _checked(
    request: Request[AnyResource | None] | Request[Raw],
    prefetch: dict[str, AnyResource | None],
    hook: str | None,
) -> HookCall:
    context, grant = request.context, request.fhir_authorization
    if request.hook not in (allowed := [hook] if hook else HOOKS):
        raise _invalid(f"`hook` must be {' or '.join(allowed)}")
    if grant and not request.fhir_server:
        raise _invalid("`fhirServer` is required with `fhirAuthorization`")
    drafts = None if request.hook == PATIENT_VIEW else _drafts(context)
    if request.hook == ORDER_SELECT and context.selections is None:
        raise _invalid("`context.selections` is required for order-select")
    return HookCall(
        hook=request.hook,
        hook_instance=request.hook_instance,
        user_id=context.user_id,
        patient_id=context.patient_id,
        encounter_id=context.encounter_id or None,
        fhir_server=request.fhir_server or None,
        access_token=grant.access_token if grant else None,
        prefetch=prefetch,
        draft_orders=drafts,
        selections=context.selections if request.hook == ORDER_SELECT else None,
    )


def _drafts(context: Context) -> Bundle:
    if not isinstance(drafts := decode_resource(context.draft_orders), Bundle):
        raise _invalid("`context.draftOrders` must be a Bundle")
    if len(drafts.entry or ()) > MOST_DRAFTS:
        raise TooLargeError(f"`context.draftOrders` has more than {MOST_DRAFTS} entries")
    return drafts


def _invalid(message: str) -> RefusedError:
    return RefusedError(HTTPStatus.BAD_REQUEST, "invalid", message)
