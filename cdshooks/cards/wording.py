"""An Assessment in a clinician's words, as plain text for cards, the app and the terminal."""

import re
from collections.abc import Iterable

from fhir_mapping.chart import HOUR, Evidence, Reason, Setting, Source, Treatment
from fhir_mapping.state import CORE_VITALS
from fhir_mapping.vocabulary.concepts import CONCEPTS, TREATMENTS
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.bedside import Bedside, finding_behind
from wardlight_models.assessment.cautions import Caution
from wardlight_models.assessment.facts import TREND_HOURS, Facts, ago
from wardlight_models.assessment.risks import Driver, Risk
from wardlight_models.assessment.routing import fresh_hours
from wardlight_models.assessment.treatments import Option
from wardlight_models.bundle import Bundle

SOURCES = {
    Source.PATIENT: "the patient's details",
    Source.ENCOUNTERS: "encounters",
    Source.VITALS: "vital signs",
    Source.LABS: "laboratory results",
    Source.ASSESSMENTS: "oxygen and consciousness",
    Source.STATUSES: "code status",
    Source.ADMINISTRATIONS: "medications given",
    Source.PRESCRIPTIONS: "medication orders",
    Source.PROCEDURES: "procedures",
    Source.CONDITIONS: "diagnoses",
    Source.ALLERGIES: "allergies",
    Source.ORDERS: "code status",
    Source.FLAGS: "code status",
    Source.CONSENTS: "code status",
    Source.NOTES: "notes",
}
_UNUSABLE = (Reason.IMPOSSIBLE, Reason.UNKNOWN_UNIT, Reason.UNKNOWN_ANSWER, Reason.FUTURE)
# Whatever could start markup, a tag, an entity or a link in any Markdown renderer.
_NOT_PLAIN = re.compile(r"[^\w ,;/%'().+-]|_|(?<!\d)\.|\.(?!\d)")
_LONGEST_QUOTE = 60
_MOST_ABSENT = 4


def quoted(text: str) -> str:
    """The record's own text, cut down to characters that stay text wherever it is shown."""
    return " ".join(_NOT_PLAIN.sub(" ", text[:_LONGEST_QUOTE]).split())


def percent(probability: float) -> str:
    """Never 0% or 100%, which no model can know."""
    if probability < 0.001:
        return "under 0.1%"
    if probability > 0.99:
        return "over 99%"
    return f"{probability:.1%}" if probability < 0.0995 else f"{probability:.0%}"


def age_phrase(years: float) -> str:
    """In completed years; for the very young, in months or days."""
    if years >= 3:
        return f"{int(years)} y"
    return f"{int(years * 12)} mo" if years >= 1 / 6 else f"{int(years * 365.25)} d"


def listed(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def part_name(part: str) -> str:
    label = CONCEPTS[part].label if part in CONCEPTS else part
    is_abbreviation = not label.split()[0][1:].islower()
    return label if is_abbreviation else label[0].lower() + label[1:]


def treatment_name(kind: str) -> str:
    return TREATMENTS.get(kind) or kind.replace("_", " ")


def score_phrase(bedside: Bedside) -> str:
    return f"{bedside.name.upper()} {'at least ' if bedside.missing else ''}{bedside.total}"


def risk_phrase(risk: Risk) -> str:
    output = risk.output
    is_deterioration = risk.bundle.manifest.role == "deterioration"
    name = "Deterioration risk" if is_deterioration else f"Risk of {output.label[:60]}"
    horizon = f" in {output.horizon_hours:g} h" if output.horizon_hours else ""
    return f"{name} {percent(risk.probability)}{horizon}"


def trend(assessment: Assessment) -> str | None:
    changes = []
    if (risk := assessment.main_risk) and risk.earlier is not None:
        changes.append(_change("risk", percent(risk.earlier), percent(risk.probability)))
    if (bedside := assessment.bedside) and bedside.earlier is not None:
        changes.append(_change(bedside.name.upper(), str(bedside.earlier), str(bedside.total)))
    # With nothing charted since, "unchanged" would be a claim that nobody has checked.
    if not changes or not any(assessment.facts.latest(name, TREND_HOURS) for name in CORE_VITALS):
        return None
    return f"over the last {TREND_HOURS:g} h, {listed(changes)}"


def _change(name: str, before: str, now: str) -> str:
    return f"{name} stayed at {now}" if before == now else f"{name} went from {before} to {now}"


def driver_text(driver: Driver, facts: Facts) -> str:
    if driver.finding:
        return str(driver.finding)
    is_age = driver.input.key == "age"
    return f"Age {age_phrase(facts.age)}" if is_age else sentence(driver.input.label)


def scoring_parts(assessment: Assessment) -> list[str]:
    """The findings behind the bedside score, the highest first."""
    points = assessment.bedside.points if assessment.bedside else {}
    parts = sorted((part for part in points if points[part]), key=lambda part: -points[part])
    found = ((finding_behind(part, assessment.facts), points[part]) for part in parts)
    return [f"{finding} (scores {n})" for finding, n in found if finding]


def to_measure(facts: Facts) -> list[str]:
    hours = fresh_hours(facts.setting)
    return [part_name(name) for name in CORE_VITALS if not facts.latest(name, hours)]


def why_no_estimate(assessment: Assessment) -> str:
    """For a patient to whom a model applies."""
    facts = assessment.facts
    if not facts.chart.has_all_of(Source.VITALS):
        return "vital signs could not be read in full"
    return f"measure {listed(to_measure(facts))}"


def gaps(assessment: Assessment) -> list[str]:
    """What is missing, stale, unreadable or assumed, a sentence each."""
    facts, chart, found = assessment.facts, assessment.facts.chart, []
    if (bedside := assessment.bedside) and bedside.missing:
        parts = listed(map(part_name, bedside.missing))
        found.append(f"Not charted in the last day, so not in {bedside.name.upper()}: {parts}.")
    parts_charted = (finding_behind(part, facts) for part in (bedside.points if bedside else ()))
    stale = [f for f in parts_charted if f and f.hours_old > fresh_hours(facts.setting)]
    if stale and assessment.can_estimate:
        found.append(f"Stale: {'; '.join(map(str, stale))}.")
    if (risk := assessment.main_risk) and chart.has_all_of(Source.LABS):
        labs = [c for c in risk.bundle.manifest.needs.concepts if CONCEPTS[c].kind == "lab"]
        hours = risk.bundle.manifest.needs.look_back_hours
        if absent := [part_name(name) for name in labs if not facts.latest(name, hours)]:
            rest = [f"{len(absent) - _MOST_ABSENT} more"] if len(absent) > _MOST_ABSENT else []
            some = listed(absent[:_MOST_ABSENT] + rest)
            names = "any laboratory test" if len(absent) == len(labs) else some
            found.append(f"No recent result for {names}.")
    if unread := [SOURCES[source] for source in chart.sources if not chart.has_all_of(source)]:
        found.append(f"Could not read {listed(unread)}.")
    ignored = [
        f"{part_name(omission.subject)} ({omission.reason})"
        for omission in chart.omissions
        if omission.subject in CONCEPTS and omission.reason in _UNUSABLE
    ]
    if malformed := sum(n for o, n in chart.omissions.items() if o.reason is Reason.MALFORMED):
        ignored.append(f"{malformed} malformed {'entry' if malformed == 1 else 'entries'}")
    if ignored:
        found.append(f"Ignored: {listed(sorted(ignored)[:8])}.")
    if facts.setting is Setting.UNKNOWN and assessment.roles:
        found.append("No current encounter was found, so this assumes the emergency department.")
    return found


def limits_of_care(facts: Facts) -> str | None:
    limits = (
        ("comfort care", facts.comfort_care),
        ("do not resuscitate", facts.dnr),
        ("do not intubate", facts.dni),
    )
    standing = [name for name, stands in limits if stands]
    return listed(standing) if standing else None


def provenance(bundle: Bundle) -> str:
    manifest, checked = bundle.manifest, bundle.manifest.validation
    validation = "Not validated at this site."
    if checked:
        validation = (
            f"Validated at {quoted(checked.site)} on {checked.date}, "
            f"on {checked.patients:,} patients."
        )
    return f"Learned from {manifest.learned_from.rstrip('.')}. {validation}"


def caution_text(caution: Caution) -> str:
    return f"{caution.text} {quoted(caution.quoted)}".strip()


def record_text(treatment: Treatment, as_of: float) -> str:
    """Such as `already given (vancomycin, 3 h ago)`."""
    status = {
        Evidence.GIVEN: "running" if treatment.end > as_of else "already given",
        Evidence.POSSIBLY_GIVEN: "possibly given",
        Evidence.ORDERED: "already ordered",
    }[treatment.evidence]
    when = ago(max(0, as_of - treatment.start) / HOUR)
    return f"{status} ({treatment.name}, {when})"


def option_reason(option: Option, assessment: Assessment) -> str:
    if option.rule:
        return f"guideline rule: {option.rule.because} ({option.rule.source})"
    outputs = assessment.models["treatments"].manifest.outputs
    hours = next(output.horizon_hours for output in outputs if output.name == option.kind)
    within = f" within {hours:g} h" if hours else ""
    return f"started{within} in {percent(option.probability or 0)} of patients like this"
