"""A first overlay for a site: each unknown code, unit and name, with a likely match to confirm."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches

from fhir_mapping.chart import Omission, Reason
from fhir_mapping.sheets import sheet_text
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.vocabulary.phrases import Phrases, words
from fhir_mapping.vocabulary.site import OVERLAY_COLUMNS, Vocabulary

_TOPIC_OF = {"Encounter": "class", "Location": "place"}
_ALIKE = 0.87


def starter_overlay(omissions: Counter[Omission], vocabulary: Vocabulary) -> str:
    """`maps_to` is left empty, so no guess takes effect until a person has copied it there."""
    matcher = _Matcher(vocabulary)
    counts: Counter[tuple[str, ...]] = Counter()
    for omission, count in omissions.items():
        if (row := matcher.row(omission)) and any(row[2:4]):
            counts[row] += count
    rows = sorted(counts, key=lambda row: (not row[-1], -counts[row], row))
    return sheet_text([(*OVERLAY_COLUMNS, "likely", "count"), *((*r, counts[r]) for r in rows)])


class _Matcher:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        measures = vocabulary.measures
        self._lookalikes = {(system, code) for _, system, code in measures.lookalikes}
        self._measures = {
            _plain(display): measures.codes[code].name
            for code, display in measures.displays.items()
        }
        self._labels = Phrases(
            (phrase, name) for name, concept in CONCEPTS.items() for phrase in (name, concept.label)
        )

    def row(self, omission: Omission) -> tuple[str, ...] | None:
        reason, subject, system, code, text = omission
        vocabulary, unit = self._vocabulary, ""
        if reason is Reason.UNIDENTIFIED_DRUG:
            kind, likely = "drug", _nearest("".join(words(text)[:1]), vocabulary.drugs.ingredients)
        elif reason is Reason.UNKNOWN_UNIT and text == "(none)":
            kind, text, likely = "measurement", "", subject
        elif reason is Reason.UNKNOWN_UNIT:
            spellings = {s.casefold(): s for s in vocabulary.measures.named[subject].units if s}
            unit = spellings.get(_nearest(text.casefold(), spellings), "")
            kind, system, code, likely = "unit", "", "", subject
        elif reason is Reason.UNMAPPED_CODE and subject == "Observation":
            is_lookalike = (system, code) in self._lookalikes
            kind, likely = "measurement", "" if is_lookalike else self._measure(text)
        elif reason in (Reason.UNMAPPED_CODE, Reason.UNKNOWN_ANSWER) and (
            terms := vocabulary.terms.get(kind := _TOPIC_OF.get(subject, subject))
        ):
            likely = _nearest("_".join(words(text)), terms.meanings)
        else:
            return None
        return kind, system, code, text, "", unit, likely

    def _measure(self, text: str) -> str:
        """By a like name, or else by the one label that the text holds: "Lactate POC"."""
        if nearest := _nearest(_plain(text), self._measures):
            return self._measures[nearest]
        held = set(self._labels.mentioned(text))
        return held.pop() if len(held) == 1 else ""


def _plain(text: str) -> str:
    return " ".join(words(re.split(r"[\[(]", text)[0]))


def _nearest(text: str, choices: Iterable[str]) -> str:
    return "".join(get_close_matches(text, list(choices), n=1, cutoff=_ALIKE))
