"""The draft orders of a hook call, and the drafts that Wardlight offers in return."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cdshooks.protocol.request import HookCall
from cdshooks.protocol.response import Action, Coding, Suggestion
from fhir_mapping.chart import Chart, Evidence, Setting
from fhir_mapping.client.pages import resources_in
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.treatments import TreatmentReader
from fhir_mapping.vocabulary.drugs import Use
from fhir_mapping.vocabulary.tables import SYSTEMS
from fhir_mapping.vocabulary.terms import Terms

ICU_BED = "icu_admission"

# A site replaces any of these with its own order or order set.
STANDARD_ORDERS = {
    kind: Coding(system=SYSTEMS["snomed"], code=code, display=display)
    for kind, code, display in (
        ("antimicrobial", "47943005", "Administration of anti-infective agent"),
        ("fluid_bolus", "431393006", "Administration of intravenous fluid bolus"),
        ("diuretic", "722048006", "Diuretic therapy"),
        ("inhaled_bronchodilator", "127784009", "Inhaled bronchodilator therapy"),
        ("transfusion", "116859006", "Transfusion of blood product"),
        ("invasive_ventilation", "1258985005", "Invasive mechanical ventilation"),
        ("vasoactive", "870386000", "Vasopressor therapy"),
        ("steroid", "297279009", "Steroid therapy"),
        (ICU_BED, "305351004", "Admission to intensive care unit"),
    )
}
_INPATIENT = {
    "system": "http://terminology.hl7.org/CodeSystem/medicationrequest-category",
    "code": "inpatient",
}
# What follows these in "admit to the ICU for observation" is a reason or a detail.
_ASIDE = re.compile(r"[,;(]| - |(?<!not )\b(?:for|with)\b", re.IGNORECASE)
_ORIGIN = re.compile(r"\b(?:from|out of)\b.*?(?=\bto\b|$)", re.IGNORECASE | re.DOTALL)


class BedOrder(NamedTuple):
    """An admission or a transfer. `level` is `UNKNOWN` where the order states none."""

    reference: str | None
    level: Setting


@dataclass(frozen=True, slots=True)
class Drafts:
    """`selected` and `bed` are what the advice is about; `kinds` covers every unsigned order."""

    selected: tuple[Use, ...]
    kinds: frozenset[str]
    bed: BedOrder | None


def read_drafts(call: HookCall, chart: Chart, reading: Reading, as_of: float) -> Drafts:
    resources = list(resources_in(call.draft_orders))
    treatments = TreatmentReader(reading, chart.patient.birth, chart.measurements.series("weight"))
    picked = {reading.record.target(fhir.Reference(s)) for s in call.selections or ()}
    selected: list[Use] = []
    kinds: set[str] = set()
    beds: list[BedOrder] = []
    for draft in resources:
        is_order = isinstance(draft, fhir.MedicationRequest | fhir.ServiceRequest)
        if not (isinstance(draft, fhir.Clinical) and is_order and reading.stands(draft)):
            continue
        uses = treatments.uses(draft, as_of)
        # A draft that may be only maintenance or prophylaxis must not hide a suggestion.
        kinds.update(use.kind for use in uses if use.evidence is Evidence.GIVEN)
        if call.selections is None or any(name == str(draft.id) for _, name in picked):
            selected += uses
            if isinstance(draft, fhir.ServiceRequest) and (bed := _bed_order(draft, reading)):
                beds.append(bed)
    bed = max(beds, key=lambda bed: bed.level is Setting.WARD, default=None)
    return Drafts(tuple(dict.fromkeys(selected)), frozenset(kinds), bed)


def _bed_order(order: fhir.ServiceRequest, reading: Reading) -> BedOrder | None:
    name = coded(order.code).plus(coded(order.order_detail)).plus(coded(order.location_code))
    levels = reading.terms["bed"].by_code(name)
    openings = name._replace(texts=tuple(_ASIDE.split(text)[0].strip() for text in name.texts))
    if order.do_not_perform or not (levels or reading.terms["bed_order"].first(openings) == "yes"):
        return None
    stated = [level for level in levels if level != "unstated"] or [
        level for text in name.texts for level in _destination(text, reading.terms["bed"])
    ]
    level = next((s for s in (Setting.ICU, Setting.WARD) if s in stated), Setting.UNKNOWN)
    return BedOrder(f"{type(order).__name__}/{order.id}" if order.id else None, level)


def _destination(text: str, beds: Terms) -> list[str]:
    """The levels of care in the first clause that names any, other than the one being left."""
    for clause in _ASIDE.split(text):
        if levels := beds.phrases.asserted(_ORIGIN.sub("", clause)):
            return levels
    left = (level for origin in _ORIGIN.findall(text) for level in beds.phrases.mentioned(origin))
    return [Setting.WARD] if Setting.ICU in left and "out of" in text.casefold() else []


@dataclass(frozen=True, slots=True)
class OrderPad:
    """Writes drafts for one patient, in one site's order codes."""

    patient_id: str
    encounter_id: str | None
    own_orders: Mapping[str, Coding]

    def suggest(self, kind: str, label: str, description: str) -> Suggestion:
        """One action, no dose. Epic shows the description in place of the label."""
        order = self.own_orders.get(kind) or STANDARD_ORDERS[kind]
        name = order.display or STANDARD_ORDERS[kind].display
        coding = {"system": order.system, "code": order.code, "display": name}
        resource: dict[str, Any] = {
            "resourceType": "ServiceRequest",
            "status": "draft",
            "intent": "proposal",
            "category": [{"coding": [_INPATIENT]}],
            "code": {"coding": [coding], "text": name},
            "subject": {"reference": f"Patient/{self.patient_id}"},
        }
        if self.encounter_id:
            resource["encounter"] = {"reference": f"Encounter/{self.encounter_id}"}
        action = Action(type="create", description=description, resource=resource)
        return Suggestion(label=label, actions=[action])
