"""What drug a MedicationAdministration or MedicationRequest is about, and at what dose."""

from math import isnan, nan

from msgspec import Raw

from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.record import Record
from fhir_mapping.vocabulary.drugs import Dose
from fhir_mapping.vocabulary.tables import SYSTEMS
from fhir_mapping.vocabulary.terms import Coded

# A mixture, its parts, and theirs.
MEDICATION_DEPTH = 3
_MOST_INGREDIENTS = 20

_ML = {"ml": 1.0, "cc": 1.0, "l": 1000.0}
_MG_OR_UNITS = {"mg": 1.0, "g": 1000.0, "mcg": 0.001, "ug": 0.001} | dict.fromkeys(
    ("u", "[u]", "[iu]", "iu", "unit", "units", "unt", "unit(s)"), 1.0
)
_HOURS = {"h": 1.0, "hr": 1.0, "hour": 1.0, "min": 1 / 60, "minute": 1 / 60, "d": 24.0}


def drug_name(resource: fhir.DrugRecord, reading: Reading) -> Coded:
    """Every code and name of the drug: inline, contained, referred to, or only displayed."""
    inline, reference = resource.medication_codeable_concept, resource.medication_reference
    return reading.once(_named, inline, reference, resource.contained)


def _named(
    reading: Reading,
    inline: fhir.Concepts,
    reference: fhir.Reference | None,
    contained: list[Raw] | None,
) -> Coded:
    return coded(inline).plus(_referred(reference, reading.record, contained, MEDICATION_DEPTH))


def _referred(
    reference: fhir.Reference | None, record: Record, contained: list[Raw] | None, depth: int
) -> Coded:
    if reference is None or not depth:
        return Coded()
    name = coded(reference.display)
    if medication := record.follow(reference, fhir.Medication, contained):
        name = name.plus(coded(medication.code)).plus(coded(medication.form))
        if not medication.ingredient and not any(" " in text for text in name.texts):
            # Some exports keep the drug's name only among its identifiers.
            name = name.plus(coded([i.value for i in medication.identifier or () if i.value]))
        for part in (medication.ingredient or [])[:_MOST_INGREDIENTS]:
            inner = _referred(
                part.item_reference, record, medication.contained or contained, depth - 1
            )
            name = name.plus(coded(part.item_codeable_concept)).plus(inner)
    return name


def naming_order(given: fhir.MedicationAdministration) -> fhir.Reference | None:
    """The order to ask what was given, where the dose itself has only a bare local code."""
    if given.request is None or given.medication_reference:
        return None
    name = coded(given.medication_codeable_concept)
    is_standard = any(system == SYSTEMS["rxnorm"] for system, _ in name.codes)
    has_words = set(name.texts) - {code for _, code in name.codes}
    return None if is_standard or has_words else given.request


def instruction(request: fhir.MedicationRequest) -> fhir.Dosage:
    stated = request.dosage_instruction
    return (next(iter(stated), None) if isinstance(stated, list) else stated) or fhir.Dosage()


def order_period(request: fhir.MedicationRequest) -> fhir.Period | None:
    timing, dispense = instruction(request).timing, request.dispense_request
    bounds = timing and timing.repeat and timing.repeat.bounds_period
    return bounds or (dispense and dispense.validity_period)


def read_dose(dosage: fhir.Dosage, reading: Reading, hours: float = nan) -> Dose:
    """`hours` is how long the dose ran, if known."""
    amount = volume = rate = nan
    for stated in (dosage, *(dosage.dose_and_rate or ())):
        for quantity in (dosage.dose, stated.dose_quantity):
            if quantity:
                amount = _first(amount, _in(_MG_OR_UNITS, quantity))
                volume = _first(volume, _in(_ML, quantity))
        rate = _first(rate, _ml_per_hour(stated))
    if hours > 0:
        rate, volume = _first(rate, volume / hours), _first(volume, rate * hours)
    route, method = read_route(dosage, reading)
    return Dose(route, amount, volume, rate, " ".join((dosage.text or "", *method)))


def read_route(dosage: fhir.Dosage, reading: Reading) -> tuple[str | None, tuple[str, ...]]:
    """The route, and the words for how it was given."""
    return reading.once(_route, dosage.route, dosage.method)


def _route(
    reading: Reading, route: fhir.Concepts, method: fhir.Concepts
) -> tuple[str | None, tuple[str, ...]]:
    routes, how = reading.terms["route"], coded(method)
    return routes.first(coded(route)) or routes.first(how), how.texts


def _first(value: float, otherwise: float) -> float:
    return otherwise if isnan(value) else value


def _in(units: dict[str, float], quantity: fhir.Quantity | None) -> float:
    if quantity is None or not isinstance(quantity.value, float):
        return nan
    by_name = units.get((quantity.unit or "").casefold(), nan)
    return quantity.value * units.get((quantity.code or "").casefold(), by_name)


def _ml_per_hour(stated: fhir.DoseAndRate) -> float:
    if ratio := stated.rate_ratio:
        return _in(_ML, ratio.numerator) / (_in(_HOURS, ratio.denominator) or nan)
    if rate := stated.rate_quantity:
        volume, _, time = (rate.code or rate.unit or "").casefold().partition("/")
        return _in(_ML, fhir.Quantity(rate.value, volume)) / _HOURS.get(time, nan)
    return nan
