"""What one answer to a search says about whether the source was read in full."""

from collections.abc import Iterator

from fhir_mapping.chart import Availability
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded

_CUT_SHORT = ("incomplete", "too-costly", "timeout")
# Epic's codes for "may be incomplete for this user" and "a sub-type was withheld".
_WITHHELD = ("4119", "59204", "suppressed", "forbidden")


def resources_in(answer: fhir.Resource | None) -> Iterator[fhir.Resource]:
    if isinstance(answer, fhir.Bundle):
        for entry in answer.entry or ():
            yield from resources_in(entry.resource)
    elif answer is not None:
        yield answer


def availability(answer: fhir.Resource | None) -> Availability:
    """Of this page alone: a link to a next page is the caller's to follow."""
    if isinstance(answer, fhir.OperationOutcome | fhir.Unreadable):
        return Availability.UNAVAILABLE
    if not isinstance(answer, fhir.Bundle):
        return Availability.EMPTY if answer is None else Availability.COMPLETE
    entries = answer.entry or []
    outcomes = [e.resource for e in entries if type(e.resource) is fhir.OperationOutcome]
    issues = [issue for outcome in outcomes for issue in outcome.issue or ()]
    failed = any(i.severity in ("error", "fatal") or i.code in _CUT_SHORT for i in issues)
    if len(entries) > len(outcomes):
        return Availability.PARTIAL if failed else Availability.COMPLETE
    # These warnings come with good results too, so they only cast doubt on an empty answer.
    codes = {code for i in issues for code in (i.code, *(c for _, c in coded(i.details).codes))}
    return Availability.UNAVAILABLE if failed or codes & {*_WITHHELD} else Availability.EMPTY
