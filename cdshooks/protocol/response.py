"""What Wardlight sends. An empty element is left out, as the specification demands."""

from typing import Annotated, Any, Literal
from uuid import uuid4

from msgspec import Meta, Struct, field

Indicator = Literal["info", "warning", "critical"]

SUMMARY_LIMIT = 139


class _Element(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    pass


def _new_uuid() -> str:
    return str(uuid4())


class Coding(_Element):
    system: str
    code: str
    display: str | None = None


class CardSource(_Element):
    label: str
    topic: Coding


class Action(_Element):
    type: Literal["create", "delete"]
    description: str
    resource: dict[str, Any] | None = None
    resource_id: str | None = None


class Suggestion(_Element):
    label: str
    actions: list[Action]
    uuid: str = field(default_factory=_new_uuid)


class Link(_Element):
    label: str
    url: str
    type: Literal["absolute", "smart"]
    app_context: str | None = None


class Card(_Element):
    summary: Annotated[str, Meta(max_length=SUMMARY_LIMIT)]
    indicator: Indicator
    source: CardSource
    uuid: str = field(default_factory=_new_uuid)
    detail: str | None = None
    suggestions: list[Suggestion] = []
    selection_behavior: Literal["any"] | None = None
    override_reasons: list[Coding] = []
    links: list[Link] = []


class Cards(_Element):
    cards: list[Card]


class Service(_Element):
    hook: str
    id: str
    title: str
    description: str
    prefetch: dict[str, str]
    usage_requirements: str | None = None


class Discovery(_Element):
    services: list[Service]
