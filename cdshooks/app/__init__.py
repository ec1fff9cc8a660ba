"""The SMART app: one page that answers "why, and since when?"."""

from collections.abc import Iterable

from fhir_mapping.client.searches import Search


def scopes_for(searches: Iterable[Search]) -> list[str]:
    """What the app asks for at launch: the types that are searched, and those they refer to."""
    kinds = {search.resource_type for search in searches} | {"Location", "Medication"}
    return ["launch", "openid", "fhirUser", *(f"patient/{kind}.rs" for kind in sorted(kinds))]
