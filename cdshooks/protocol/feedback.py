"""What an EHR reports back about cards, in the standard's form and in Epic's."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from cdshooks.protocol.errors import RefusedError

ITEM_LIMIT = 10_000
_EPIC = "com.epic.cdshooks.feedback.overrideReason"

_Id = Annotated[str, Meta(min_length=1, max_length=200)]
_Text = Annotated[str, Meta(max_length=100_000)]


class ReasonCoding(Struct):
    system: _Text | None = None
    code: _Text | None = None
    display: _Text | None = None


class EpicReason(Struct):
    """A reason that the site built in Epic, which has no Coding."""

    category: _Text | int | None = field(default=None, name=f"{_EPIC}.reasonCategory")
    display: _Text | None = field(default=None, name=f"{_EPIC}.reasonDisplay")
    title: _Text | None = field(default=None, name=f"{_EPIC}.reasonTitle")


class OverrideReason(Struct, rename="camel"):
    reason: ReasonCoding | None = None
    user_comment: _Text | None = None
    extension: EpicReason | None = None

    def coding(self) -> ReasonCoding:
        if self.reason is not None or self.extension is None:
            return self.reason or ReasonCoding()
        epic = self.extension
        code = None if epic.category is None else str(epic.category)
        return ReasonCoding(_EPIC, code, epic.display or epic.title)


class AcceptedSuggestion(Struct):
    id: _Id


class FeedbackItem(Struct, rename="camel"):
    card: _Id
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: Annotated[datetime, Meta(tz=True)]
    accepted_suggestions: list[AcceptedSuggestion] | None = None
    override_reason: OverrideReason | None = None
    override_reasons: OverrideReason | None = None  # Epic's name for the same single object

    @property
    def reason(self) -> OverrideReason:
        return self.override_reason or self.override_reasons or OverrideReason()


class Feedback(Struct):
    feedback: Annotated[list[FeedbackItem], Meta(max_length=ITEM_LIMIT)]


def decode_feedback(body: bytes | bytearray) -> list[FeedbackItem]:
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=Feedback).feedback
    except msgspec.ValidationError as error:
        # msgspec quotes a value only when it is not one of the allowed ones.
        cause, at, place = str(error).rpartition(" - at ")
        if cause.startswith("Invalid enum value"):
            cause = "Expected `accepted` or `overridden`"
        message = f"{cause}{at}{place}"
    except (msgspec.DecodeError, UnicodeDecodeError):
        message = "The body is not JSON in UTF-8"
    except RecursionError:
        message = "The body is nested too deeply"
    raise RefusedError(HTTPStatus.BAD_REQUEST, "invalid", message)
