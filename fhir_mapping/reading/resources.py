"""The parts of FHIR resources that Wardlight reads, as types for msgspec to decode into.

Everything is optional, since real payloads are seldom valid FHIR. A `Raw` field is left as bytes:
it repeats across thousands of resources or is seldom needed, so it is decoded on demand.
"""

from typing import TypeAlias, final

from msgspec import Raw, Struct, field

ABSENT = Raw(b"null")


class Element(Struct, rename="camel", gc=False):
    pass


class Coding(Element):
    system: str | None = None
    code: str | int | None = None
    display: str | None = None


class Concept(Element):
    """A CodeableConcept. It has a Coding's fields too, as servers mix the two up."""

    coding: list[Coding] | Coding | None = None
    text: str | None = None
    system: str | None = None
    code: str | int | None = None
    display: str | None = None


# Older FHIR versions and lax servers send one for many, or a bare string for either.
Concepts: TypeAlias = list[Concept | str] | Concept | str | None


@final
class Reference(Element):
    reference: str | None = None
    display: str | None = None


@final
class Period(Element):
    start: str | None = None
    end: str | None = None


class Quantity(Element):
    value: float | str | None = None
    unit: str | None = None
    code: str | None = None
    comparator: str | None = None


class Range(Element):
    low: Quantity | None = None
    high: Quantity | None = None


class Ratio(Element):
    numerator: Quantity | None = None
    denominator: Quantity | None = None


@final
class Repeat(Element):
    bounds_period: Period | None = None


@final
class Timing(Element):
    event: list[str] | None = None
    repeat: Repeat | None = None


class Extension(Element):
    url: str = ""
    value_string: str | None = None
    value_date_time: str | None = None
    value_coding: Coding | None = None
    extension: "list[Extension] | None" = None


class Extended(Element):
    extension: list[Extension] | None = None


class Version(Element):
    version_id: str | None = None
    last_updated: str | None = None


class Resource(Element, tag_field="resourceType", tag=True):
    id: str | int | None = None
    meta: Raw = ABSENT


class Patient(Resource):
    name: Raw = ABSENT
    gender: str | None = None
    birth_date: str | None = None
    birth_date_detail: Extended | None = field(name="_birthDate", default=None)
    deceased_boolean: bool | None = None
    deceased_date_time: str | None = None
    extension: Raw = ABSENT


class Clinical(Resource):
    """A resource about one patient."""

    status: str | None = None
    subject: Reference | None = None
    patient: Reference | None = None


class Component(Element):
    code: Raw = ABSENT
    value_quantity: Quantity | None = None
    value_codeable_concept: Concepts = None
    value_string: str | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None


class Observation(Clinical):
    category: Raw = ABSENT
    code: Raw = ABSENT
    encounter: Raw = ABSENT
    effective_date_time: str | None = None
    issued: str | None = None
    value_quantity: Quantity | None = None
    component: list[Component] | None = None
    effective_instant: str | None = None
    effective_period: Period | None = None
    effective_timing: Timing | None = None
    value_codeable_concept: Concepts = None
    value_string: str | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    focus: list[Reference] | None = None
    contained: list[Raw] | None = None


class Whereabouts(Element):
    location: Reference | None = None
    status: str | None = None
    period: Period | None = None


@final
class Hospitalization(Element):
    admit_source: Concepts = None
    discharge_disposition: Concepts = None


class Encounter(Clinical):
    class_: Concepts = field(name="class", default=None)
    period: Period | None = None
    location: list[Whereabouts] | None = None
    part_of: Reference | None = None
    reason_code: Concepts = None
    hospitalization: Hospitalization | None = None


class Location(Resource):
    name: str | None = None
    type: Concepts = None
    physical_type: Concepts = None
    part_of: Reference | None = None


class Ingredient(Element):
    item_codeable_concept: Concepts = None
    item_reference: Reference | None = None


class Identifier(Element):
    value: str | None = None


class Medication(Resource):
    code: Concepts = None
    form: Concepts = None
    identifier: list[Identifier] | None = None
    ingredient: list[Ingredient] | None = None
    contained: list[Raw] | None = None


class DoseAndRate(Element):
    dose_quantity: Quantity | None = None
    rate_quantity: Quantity | None = None
    rate_ratio: Ratio | None = None


class Dosage(DoseAndRate):
    text: str | None = None
    route: Concepts = None
    method: Concepts = None
    dose: Quantity | None = None
    dose_and_rate: list[DoseAndRate] | None = None
    timing: Timing | None = None
    as_needed_boolean: bool | None = None
    as_needed_codeable_concept: Concepts = None


class DrugRecord(Clinical):
    medication_codeable_concept: Concepts = None
    medication_reference: Reference | None = None
    contained: list[Raw] | None = None


class MedicationAdministration(DrugRecord):
    effective_date_time: str | None = None
    effective_period: Period | None = None
    dosage: Dosage | None = None
    extension: Raw = ABSENT
    not_given: bool | None = None
    request: Reference | None = None


@final
class Dispense(Element):
    validity_period: Period | None = None


class MedicationRequest(DrugRecord):
    intent: str | None = None
    do_not_perform: bool | None = None
    authored_on: str | None = None
    dosage_instruction: list[Dosage] | Dosage | None = None
    dispense_request: Dispense | None = None


class MedicationOrder(MedicationRequest):
    """DSTU2's name."""


class ServiceRequest(Clinical):
    intent: str | None = None
    do_not_perform: bool | None = None
    code: Concepts = None
    order_detail: Concepts = None
    location_code: Concepts = None
    encounter: Raw = ABSENT
    authored_on: str | None = None
    occurrence_date_time: str | None = None
    occurrence_period: Period | None = None


class ProcedureRequest(ServiceRequest):
    """The name in DSTU2 and STU3."""


class Procedure(Clinical):
    code: Concepts = None
    category: Concepts = None
    performed_date_time: str | None = None
    performed_period: Period | None = None
    extension: Raw = ABSENT


class Condition(Clinical):
    code: Concepts = None
    clinical_status: Concepts = None
    verification_status: Concepts = None
    encounter: Reference | None = None
    recorded_date: str | None = None
    onset_date_time: str | None = None
    onset_period: Period | None = None
    abatement_date_time: str | None = None
    abatement_period: Period | None = None


class Reaction(Element):
    substance: Concepts = None


class AllergyIntolerance(Clinical):
    code: Concepts = None
    substance: Concepts = None
    clinical_status: Concepts = None
    verification_status: Concepts = None
    recorded_date: str | None = None
    reaction: list[Reaction] | None = None


class Flag(Clinical):
    code: Concepts = None
    period: Period | None = None
    encounter: Raw = ABSENT


@final
class Timed(Element):
    period: Period | None = None


class Consent(Clinical):
    category: Concepts = None
    date_time: str | None = None
    provision: Timed | None = None


class Attachment(Element):
    content_type: str | None = None
    data: bytes | None = None


class Content(Element):
    attachment: Attachment | None = None


class DocumentReference(Clinical):
    context: Timed | None = None
    date: str | None = None
    doc_status: str | None = None
    content: list[Content] | None = None


class Issue(Element):
    severity: str | None = None
    code: str | None = None
    details: Concepts = None
    diagnostics: str | None = None


class OperationOutcome(Resource):
    issue: list[Issue] | None = None


class CapabilityStatement(Resource):
    fhir_version: str | None = None


class Conformance(CapabilityStatement):
    """DSTU2's name."""


class Unreadable(Resource):
    """Stands for a resource of a type that Wardlight reads, but of a shape that it cannot."""

    resource_kind: str = "Resource"


class Link(Element):
    relation: str | None = None
    url: str | None = None


class Entry(Element):
    full_url: str | None = None
    resource: "AnyResource | None" = None


class Bundle(Resource):
    link: list[Link] | None = None
    entry: list[Entry] | None = None

    def next_page(self) -> str | None:
        return next((link.url or "" for link in self.link or () if link.relation == "next"), None)


AnyResource: TypeAlias = (
    Observation
    | Bundle
    | Patient
    | Encounter
    | Location
    | Medication
    | MedicationAdministration
    | MedicationRequest
    | MedicationOrder
    | ServiceRequest
    | ProcedureRequest
    | Procedure
    | Condition
    | AllergyIntolerance
    | Flag
    | Consent
    | DocumentReference
    | OperationOutcome
    | CapabilityStatement
    | Conformance
    | Unreadable
)
