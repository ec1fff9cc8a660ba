"""What the readers of each resource type share while one patient's record is read."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

from msgspec.json import encode

from fhir_mapping.chart import Omission, Reason
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.resources import Clinical, Reference
from fhir_mapping.reading.times import Clock
from fhir_mapping.vocabulary.site import Vocabulary
from fhir_mapping.vocabulary.terms import Coded

Kind = TypeVar("Kind", bound=Clinical)
Elements = TypeVarTuple("Elements")
Meaning = TypeVar("Meaning")

_WITHDRAWN = {
    "entered-in-error": Reason.RETRACTED,
    "cancelled": Reason.RETRACTED,
    "not-done": Reason.NOT_DONE,
    "registered": Reason.NO_VALUE,
}


class Reading:
    def __init__(self, record: Record, patient_id: str, vocabulary: Vocabulary, clock: Clock):
        self.record = record
        self.patient_id = patient_id
        self.vocabulary = vocabulary
        self.terms = vocabulary.terms
        self.clock = clock
        self.omissions: Counter[Omission] = Counter()
        self._meanings: dict[tuple[object, bytes], Any] = {}

    def once(
        self, read: Callable[["Reading", *Elements], Meaning], *elements: *Elements
    ) -> Meaning:
        """A record says the same few things thousands of times. `read` must omit nothing."""
        if (key := (read, encode(elements))) not in self._meanings:
            self._meanings[key] = read(self, *elements)
        meaning: Meaning = self._meanings[key]
        return meaning

    def omit(self, reason: Reason, subject: str, name: Coded = Coded(), text: str = "") -> None:
        system, code = name.codes[0] if name.codes else ("", "")
        # A text in mixed case is more likely a name than another code.
        names = sorted(name.texts, key=lambda each: each == each.upper())
        self.omissions[Omission(reason, subject, system, code, text or "".join(names[:1]))] += 1

    def standing(self, kind: type[Kind]) -> list[Kind]:
        """The resources of a type that are about this patient and have not been withdrawn."""
        usual = f"Patient/{self.patient_id}"
        return [
            resource
            for resource in self.record.all(kind)
            if (resource.status == "final" and (who := resource.subject) and who.reference == usual)
            or self.stands(resource)
        ]

    def stands(self, resource: Clinical) -> bool:
        subject = resource.subject or resource.patient
        reason = _WITHDRAWN.get((resource.status or "").casefold())
        if subject and self._is_another(subject):
            reason = Reason.OTHER_PATIENT
        if reason:
            self.omit(reason, type(resource).__name__)
        return reason is None

    def _is_another(self, subject: Reference) -> bool:
        """A subject given only by name or identifier is taken on the word of the search."""
        kind, name = self.record.target(subject)
        return bool(name) and (name != self.patient_id or kind not in ("", "Patient"))
