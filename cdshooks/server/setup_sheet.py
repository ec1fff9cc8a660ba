"""What an analyst has to type into an EHR that does not read discovery, as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from cdshooks.app import scopes_for
from cdshooks.cards.card import OVERRIDE_REASONS
from cdshooks.cards.orders import STANDARD_ORDERS
from cdshooks.discovery import discovery_of, searches_for
from cdshooks.server.ehrs import configured_ehr
from cdshooks.settings import EhrSettings, Settings
from cdshooks.site import Site
from fhir_mapping.client.searches import REQUIRED, Search
from wardlight_models.bundle import load_models

# Other resources refer to these, and they are read when they do not come along.
_REFERRED_TO = ("Location", "Medication")


def setup_sheet(settings: Settings, name: str | None) -> str:
    """With no EHR named, the sheet that an analyst needs before there is one to configure."""
    site = configured_ehr(settings, name).site if name else Site()
    ehr = settings.ehr[name] if name else None
    searches = searches_for(load_models(settings.models), site.vocabulary)
    base_url = settings.server.base_url
    blocks = (
        f"# Wardlight set-up sheet{f' for {name}' if name else ''}",
        *_endpoints(base_url, searches, is_public=settings.server.public_url is not None),
        *_tokens(ehr),
        *_data(searches),
        *_cards(site),
        *_app(base_url, ehr, searches),
    )
    return "\n\n".join(blocks)


def _endpoints(base_url: str, searches: Sequence[Search], *, is_public: bool) -> Iterator[str]:
    yield "## Endpoints"
    if not is_public:
        yield "**Set `server.public_url` first: an EHR cannot reach the address below.**"
    services = f"{base_url}/cds-services"
    yield f"Discovery is at `{services}`. Type each URL exactly as the app's registration has it."
    urls = ((s.hook, f"{services}/{s.id}") for s in discovery_of(searches).services)
    rows = ((hook, f"`{url}`", f"`{url}/feedback`") for hook, url in urls)
    yield _table(("Hook", "Endpoint, and the token's `aud`", "Feedback"), rows)


def _tokens(ehr: EhrSettings | None) -> Iterator[str]:
    yield "## Tokens"
    yield "Sign every call with a fresh JWT: RS384 or ES384, good for an hour at most."
    if ehr is None:
        yield "Send the operator the `iss`, any `tenant`, the key set's URL and the FHIR base."
        return
    expected = (("`iss`", ehr.issuer), ("`tenant`", ehr.tenant), ("`jku`", ehr.jwks_url))
    bases = (("`fhirServer`", base) for base in ehr.fhir_bases)
    yield _table(("Field", "Must be"), ((k, f"`{v}`") for k, v in (*expected, *bases) if v))


def _data(searches: Sequence[Search]) -> Iterator[str]:
    yield "## Prefetch"
    yield (
        "The same for all three hooks. What is left out is fetched with the call's access token; "
        "what cannot be read is named on the card."
    )
    rows = (
        (f"`{s.source}`", "required" if s.source in REQUIRED else "", f"`{s.template()}`")
        for s in searches
    )
    yield _table(("Key", "Need", "Query"), rows)
    yield "## Scopes"
    kinds = sorted({search.resource_type for search in searches}.union(_REFERRED_TO))
    yield "Read and search only. Grant each Observation category by itself where the EHR asks."
    yield f"```\n{' '.join(f'user/{kind}.read' for kind in kinds)}\n```"
    yield "For the order hooks, also grant unsigned MedicationRequest and ServiceRequest orders."


def _cards(site: Site) -> Iterator[str]:
    yield "## Suggested orders"
    yield "Epic acts only on its own order keys. Give the operator one for each row still unmapped."
    rows = (
        (
            f"`{kind}`",
            f"`{order.system}`",
            f"`{order.code}`",
            "yes" if kind in site.orders else "no",
        )
        for kind, order in (STANDARD_ORDERS | dict(site.orders)).items()
    )
    yield _table(("Suggestion", "System", "Code", "Mapped"), rows)
    yield "## Override reasons"
    reasons = ((f"`{r.system}`", f"`{r.code}`", r.display or "") for r in OVERRIDE_REASONS)
    yield _table(("System", "Code", "Display"), reasons)


def _app(base_url: str, ehr: EhrSettings | None, searches: Sequence[Search]) -> Iterator[str]:
    yield "## SMART app"
    rows = [
        ("Launch URL", f"`{base_url}/app/launch`"),
        ("Redirect URI", f"`{base_url}/app/callback`"),
        ("Scopes", f"`{' '.join(scopes_for(searches))}`"),
        (
            "Client id",
            f"`{ehr.smart.client_id}`" if ehr and ehr.smart else "send it to the operator",
        ),
    ]
    yield _table(("Field", "Value"), rows)


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headers, ["---"] * len(headers), *rows)
    return "\n".join(f"| {' | '.join(cell.replace('|', '%7C') for cell in row)} |" for row in lines)
