"""Administrations, prescriptions, procedures and orders to the Chart's treatments."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, isnan, nan
from operator import attrgetter

from fhir_mapping.chart import DAY, HOUR, YEAR, Encounter, Evidence, Reason, Treatment
from fhir_mapping.measurements import Measurements
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.decoding import decode_part
from fhir_mapping.reading.medications import (
    drug_name,
    instruction,
    naming_order,
    order_period,
    read_dose,
    read_route,
)
from fhir_mapping.vocabulary.concepts import TREATMENTS
from fhir_mapping.vocabulary.drugs import Dose, Product, Use, classify
from fhir_mapping.vocabulary.terms import Coded

_HAPPENED = ("completed", "in-progress", "stopped")
_NOT_AN_ORDER = ("proposal", "plan", "option", "directive")
# An infusion or a ventilation that nobody closed does not run for ever.
_LEFT_OPEN_FOR = {"invasive_ventilation": 30 * DAY}
_INFUSION_LEFT_OPEN_FOR = 3 * DAY
_IN_ORDER = attrgetter("start", "kind", "name", "evidence", "end", "known", "volume_ml")
_OTHER_DRUG = Use("other_drug", "other drug", Evidence.GIVEN)


class TreatmentReader:
    def __init__(self, reading: Reading, birth: float | None, weights: Measurements) -> None:
        self._reading = reading
        self._adult_from = -inf if birth is None else birth + 18 * YEAR
        self._weights = weights

    def read(self, encounters: tuple[Encounter, ...]) -> tuple[Treatment, ...]:
        found = [*self._administrations(), *self._procedures(), *self._orders()]
        found += _time_in_theatre(self._reading, encounters)
        left_hospital = max((encounter.end for encounter in encounters), default=inf)
        kept = {_closed(treatment, left_hospital) for treatment in _but_anaesthesia(found)}
        return tuple(sorted(kept, key=_IN_ORDER))

    def uses(self, resource: fhir.Clinical, time: float) -> list[Use]:
        """The treatments that an order, drafted or signed, asks for."""
        if isinstance(resource, fhir.MedicationRequest) and not resource.do_not_perform:
            name = drug_name(resource, self._reading)
            return self._drug_uses(name, read_dose(instruction(resource), self._reading), time)
        if isinstance(resource, fhir.ServiceRequest) and not resource.do_not_perform:
            name = coded(resource.code).plus(coded(resource.order_detail))
            uses = self._reading.once(_procedure_uses, name)
            return [use for use in uses if use.kind in TREATMENTS]
        return []

    def _drug_uses(self, name: Coded, dose: Dose, time: float) -> list[Use]:
        product = self._reading.once(_product, name)
        if not product.drugs:
            procedures = self._reading.once(_procedure_uses, name)
            if blood := [use for use in procedures if use.kind in TREATMENTS]:
                return blood
            self._reading.omit(Reason.UNIDENTIFIED_DRUG, "Medication", name)
            return []
        weighed = self._weights.value[self._weights.known <= time]
        weight = float(weighed[-1]) if len(weighed) else nan
        return classify(product, dose._replace(weight_kg=weight, for_child=time < self._adult_from))

    def _administrations(self) -> Iterator[Treatment]:
        reading = self._reading
        for given in reading.standing(fhir.MedicationAdministration):
            if given.not_given:
                reading.omit(Reason.NOT_DONE, type(given).__name__)
            elif span := self._span(given, given.effective_date_time, given.effective_period):
                start, end, _ = span
                hours = (end - start) / HOUR if end < inf else nan
                dose = read_dose(given.dosage or fhir.Dosage(), reading, hours)
                name = drug_name(given, reading)
                if order := reading.record.follow(naming_order(given), fhir.MedicationRequest):
                    name = name.plus(drug_name(order, reading))
                    if not dose.route:
                        dose = dose._replace(route=read_route(instruction(order), reading)[0])
                for use in self._drug_uses(name, dose, start) or [_OTHER_DRUG]:
                    is_fluid = use.kind == "fluid_bolus" and dose.volume_ml > 0
                    yield _happened(use, given, *span, dose.volume_ml if is_fluid else 0.0)

    def _procedures(self) -> Iterator[Treatment]:
        for done in self._reading.standing(fhir.Procedure):
            name = coded(done.code).plus(Coded(coded(done.category).codes))
            uses = self._reading.once(_procedure_uses, name)
            if not uses or done.status == "preparation":
                continue
            if span := self._span(done, done.performed_date_time, done.performed_period):
                start, end, known = span
                # An intubation takes minutes; the ventilation that it begins has no stated end.
                end = start if uses[0].name == "intubation" else end
                yield _happened(uses[0], done, start, end, known, 0.0)

    def _span(
        self,
        resource: fhir.MedicationAdministration | fhir.Procedure,
        moment: str | None,
        period: fhir.Period | None,
    ) -> tuple[float, float, float] | None:
        """Start, end and when it was known."""
        clock = self._reading.clock
        began = moment or (period and (period.start or period.end))
        start = clock.start(began)
        if not start <= clock.now:
            reason = Reason.NO_TIME if isnan(start) else Reason.FUTURE
            self._reading.omit(reason, type(resource).__name__)
            return None
        end = clock.end(period and period.end, inf if resource.status == "in-progress" else start)
        # R4 borrows R5's `recorded` to say that something was charted late.
        extensions = decode_part(resource.extension, list[fhir.Extension]) or ()
        recorded = [e.value_date_time for e in extensions if e.url.endswith(".recorded")]
        return start, max(start, end), max(clock.known(t, -inf) for t in (began, *recorded))

    def _orders(self) -> Iterator[Treatment]:
        reading, clock = self._reading, self._reading.clock
        orders: list[fhir.MedicationRequest | fhir.ServiceRequest] = [
            *reading.standing(fhir.MedicationRequest),
            *reading.standing(fhir.ServiceRequest),
        ]
        for order in orders:
            if isinstance(order, fhir.MedicationRequest):
                dosage = instruction(order)
                if dosage.as_needed_boolean or dosage.as_needed_codeable_concept:
                    continue
                period = order_period(order)
            else:
                period = order.occurrence_period
            start, end = clock.period(period, clock.start(order.authored_on, -inf))
            # An order that is over still tells what stood at an earlier time, if its end is known.
            stood = order.status in ("completed", "stopped") and end < clock.now and end < inf
            if (order.status == "active" or stood) and order.intent not in _NOT_AN_ORDER:
                known = clock.known(order.authored_on, start)
                # Maintenance saline is no bolus ordered, and must not hide the suggestion of one.
                for use in self.uses(order, start):
                    if use.evidence is Evidence.GIVEN:
                        yield Treatment(use.kind, use.name, start, end, known, Evidence.ORDERED)


def _product(reading: Reading, name: Coded) -> Product:
    return reading.vocabulary.drugs.identify(name)


def _procedure_uses(reading: Reading, name: Coded) -> list[Use]:
    match kind := reading.terms["procedure"].first(name):
        case None | "other":
            return []
        case "intubation":
            return [Use("invasive_ventilation", kind, Evidence.GIVEN)]
        case "possible_ventilation":
            return [Use("invasive_ventilation", "ventilation", Evidence.POSSIBLY_GIVEN)]
        case _:
            return [Use(kind, TREATMENTS.get(kind, kind), Evidence.GIVEN)]


def _time_in_theatre(reading: Reading, encounters: tuple[Encounter, ...]) -> Iterator[Treatment]:
    """Many records show an operation only as a stay in a theatre or a recovery room."""
    resources = reading.record.by_id(fhir.Encounter)
    for encounter in encounters:
        for where in resources[encounter.id].location or ():
            start, end = reading.clock.period(where.period)
            if -inf < start <= reading.clock.now and where.status not in ("planned", "reserved"):
                place = reading.record.follow(where.location, fhir.Location)
                name = place.name if place else where.location and where.location.display
                if reading.terms["theatre"].first(coded(name or None)):
                    yield Treatment("surgery", "surgery", start, end, start)


def _happened(
    use: Use, resource: fhir.Clinical, start: float, end: float, known: float, volume_ml: float
) -> Treatment:
    evidence = use.evidence if resource.status in _HAPPENED else Evidence.POSSIBLY_GIVEN
    return Treatment(use.kind, use.name, start, end, known, evidence, volume_ml)


def _but_anaesthesia(treatments: list[Treatment]) -> Iterator[Treatment]:
    """Leaves out each intubation during an operation, or in the hour before one."""

    def begins(treatment: Treatment) -> tuple[float, bool]:
        is_surgery = treatment.kind == "surgery"
        return treatment.start - HOUR * is_surgery, not is_surgery

    in_theatre_until = -inf
    for treatment in sorted(treatments, key=begins):
        if treatment.kind == "surgery":
            in_theatre_until = max(in_theatre_until, treatment.end)
        if treatment.name != "intubation" or treatment.start > in_theatre_until:
            yield treatment


def _closed(treatment: Treatment, left_hospital: float) -> Treatment:
    """End what was left running, at the latest when the patient left hospital."""
    if treatment.end < inf or treatment.evidence is Evidence.ORDERED:
        return treatment
    end = treatment.start + _LEFT_OPEN_FOR.get(treatment.kind, _INFUSION_LEFT_OPEN_FOR)
    return replace(treatment, end=left_hospital if treatment.start <= left_hospital < end else end)
