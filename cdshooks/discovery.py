"""The services that Wardlight offers, and the data that its models and rules need."""

from collections.abc import Mapping, Sequence

from cdshooks.protocol.request import ORDER_SELECT, ORDER_SIGN, PATIENT_VIEW
from cdshooks.protocol.response import Discovery, Service
from fhir_mapping.chart import Source
from fhir_mapping.client.searches import Search, plan_searches
from fhir_mapping.vocabulary.site import Vocabulary
from wardlight_models.assessment.facts import RESULT_HOURS, TREND_HOURS
from wardlight_models.bundle import Bundle
from wardlight_models.scores import LOOK_BACK_HOURS

_ON_ORDERING = "Checks the orders and the level of care against the chart"
_SERVICES = {
    PATIENT_VIEW: (
        "Wardlight risk",
        "Deterioration risk, ICU-or-ward triage and likely treatments",
    ),
    ORDER_SELECT: ("Wardlight order advice", f"{_ON_ORDERING}, as each is picked"),
    ORDER_SIGN: ("Wardlight order check", f"{_ON_ORDERING}, before they are signed"),
}


def searches_for(
    models: Mapping[str, Bundle], vocabulary: Vocabulary, span_hours: float = TREND_HOURS
) -> list[Search]:
    """Enough to assess the patient at any time in the last `span_hours`."""
    needs = [bundle.manifest.needs for bundle in models.values()]
    look_back = max((need.look_back_hours for need in needs), default=0)
    return plan_searches(
        vocabulary,
        vital_hours=span_hours + max(look_back, LOOK_BACK_HOURS),
        other_hours=span_hours + max(look_back, RESULT_HOURS),
        concepts=sorted({concept for need in needs for concept in need.concepts}),
        with_notes=any(Source.NOTES in need.sources for need in needs),
        encounter_days=max((need.encounter_days for need in needs), default=0),
    )


def discovery_of(searches: Sequence[Search]) -> Discovery:
    prefetch = {str(search.source): search.template() for search in searches}
    return Discovery(
        services=[
            Service(
                hook=hook,
                id=f"wardlight-{hook}",
                title=title,
                description=description,
                prefetch=prefetch,
                usage_requirements="Not a cleared medical device. Validate it locally before use.",
            )
            for hook, (title, description) in _SERVICES.items()
        ]
    )
