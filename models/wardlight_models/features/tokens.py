"""Diagnoses, laboratory results and notes as sequences of numbered tokens. 0 is padding."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Annotated, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from fhir_mapping.chart import HOUR, Problem, Source
from fhir_mapping.measurements import Floats
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.vocabulary.tables import SYSTEMS
from wardlight_models.features.base import Count, Feature, FeatureSet, Input, check_concepts
from wardlight_models.features.values import decile_edges
from wardlight_models.history import History

RARE = 1
DECILES = 10

_WORD = re.compile(r"[^\W\d_]{2,30}")
# Denials such as "no" and "not" stay: the recurrent layer reads them with the word they deny.
_STOP_WORDS = frozenset(
    "an and are as at be been by for from had has have he her his in is it its of on or she that "
    "the their this to was were which will with".split()
)
_GRAM = 4


class Tokens(FeatureSet, frozen=True):
    """The latest `length` tokens, oldest first."""

    label: ClassVar[str]

    length: Count

    def names(self) -> list[str]:
        """What each token number stands for."""
        raise NotImplementedError

    def numbers(self) -> int:
        """How many token numbers there are."""
        return len(self.names())


class TokenShares(NamedTuple):
    """The token at each of (rows, places), and its share of the log-odds."""

    tokens: Tokens
    numbers: NDArray[np.intp]
    shares: Floats


class _Entry(NamedTuple):
    """Tokens, and the times between which they count."""

    since: float
    until: float
    tokens: tuple[str, ...]


class _Learned(Tokens, frozen=True):
    """`vocabulary` holds the commonest tokens of at least `min_patients` training charts.

    It is stored in the bundle, so that floor also keeps out what would tell of one patient.
    """

    min_patients: Annotated[int, Meta(ge=5)] = 11
    most_tokens: Count = 5000
    vocabulary: tuple[str, ...] = ()

    def _entries(self, history: History) -> list[_Entry]:
        raise NotImplementedError

    def _encoded(self, token: str) -> tuple[int, ...]:
        return (self._numbers.get(token, RARE),)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.vocabulary, RARE + 1)}

    def names(self) -> list[str]:
        return ["", "(rare)", *self.vocabulary]

    def fitted(self, histories: Iterable[History]) -> Self:
        charts: Counter[str] = Counter()
        for history in histories:
            seen = (each for each in self._entries(history) if each.since <= history.times.max())
            charts.update(sorted({token for entry in seen for token in entry.tokens}))
        common = [
            token for token, n in charts.most_common(self.most_tokens) if n >= self.min_patients
        ]
        return msgspec.structs.replace(self, vocabulary=tuple(sorted(common)))

    def compute(self, history: History) -> Floats:
        entries, now = sorted(self._entries(history)), history.times[:, None]
        since, until = np.array([entry[:2] for entry in entries]).reshape(-1, 2).T
        counting = (since <= now) & (now < until)
        rows = np.zeros((len(now), self.length * len(self._encoded(""))))
        for row, counts in enumerate(counting):
            if row and (counts == counting[row - 1]).all():
                rows[row] = rows[row - 1]
                continue
            tokens = self._latest([t for i in np.flatnonzero(counts) for t in entries[i].tokens])
            numbers = [number for token in tokens for number in self._encoded(token)]
            rows[row, : len(numbers)] = numbers
        return rows

    def _latest(self, tokens: list[str]) -> list[str]:
        return tokens[-self.length :]


class DiagnosisTokens(_Learned, frozen=True, tag="diagnosis_tokens"):
    """Each diagnosis once: its ICD code to three characters, else its SNOMED code or group."""

    label = "Diagnoses"

    length: Count = 9

    def features(self) -> list[Feature]:
        source = Input("diagnosis_codes", self.label, source=Source.CONDITIONS)
        return [Feature(f"diagnosis_{place}", source) for place in range(self.length)]

    def _entries(self, history: History) -> list[_Entry]:
        return [_Entry(each.known, np.inf, _codes(each)) for each in history.chart.problems]

    def _latest(self, tokens: list[str]) -> list[str]:
        return list(dict.fromkeys(tokens))[-self.length :]


def _codes(problem: Problem) -> tuple[str, ...]:
    for system, prefix, kept in (
        ("icd10", "", 3),
        ("icd9", "ICD-9 ", 3),
        ("snomed", "SNOMED ", 18),
    ):
        if codes := [code for each, code in problem.codes if each == SYSTEMS[system]]:
            return (prefix + min(codes).upper()[:kept],)
    return tuple(sorted(problem.groups))


class NoteTokens(_Learned, frozen=True, tag="note_tokens"):
    """The words of recent notes and complaints. The columns are (words, 1 + `pieces`).

    A word comes with `pieces` of its runs of four letters, hashed into `buckets`, so that a rare
    or misspelt word still means something. Those with the lowest hashes are kept, which makes
    words that share most of their letters share most of their pieces.
    """

    label = "Notes"

    length: Count = 299
    within_hours: float = 72.0
    pieces: Annotated[int, Meta(ge=0, le=16)] = 4
    buckets: Annotated[int, Meta(ge=1, le=2**20)] = 4096

    def features(self) -> list[Feature]:
        source = Input("notes", "Words in recent notes", source=Source.NOTES)
        return [
            Feature(f"word_{place}_{piece}", source)
            for place in range(self.length)
            for piece in range(1 + self.pieces)
        ]

    def look_back_hours(self) -> float:
        return self.within_hours

    def numbers(self) -> int:
        return len(self.names()) + self.buckets

    def _entries(self, history: History) -> list[_Entry]:
        chart = history.chart
        return [
            _Entry(
                max(note.time, note.known),
                note.time + self.within_hours * HOUR,
                tuple(word for word in _WORD.findall(note.text.lower()) if word not in _STOP_WORDS),
            )
            for note in (*chart.complaints, *chart.notes)
        ]

    def _encoded(self, token: str) -> tuple[int, ...]:
        first = RARE + 1 + len(self.vocabulary)
        pieces = [first + each % self.buckets for each in _hashed_grams(token)[: self.pieces]]
        return (self._numbers.get(token, RARE), *pieces, *[0] * (self.pieces - len(pieces)))


@lru_cache(2**14)
def _hashed_grams(word: str) -> list[int]:
    marked = f"<{word}>"
    grams = {marked[start : start + _GRAM] for start in range(len(marked) - _GRAM + 1)}
    return sorted(zlib.crc32(gram.encode()) for gram in grams)


class LabTokens(Tokens, frozen=True, tag="lab_tokens"):
    """Results as tokens of a test and a tenth of its training values.

    So that a risk can be traced to a test, the columns are (2, concepts, `repeats`): the tokens of
    each test's latest results, and then their places in the sequence, from 1.
    """

    label = "Laboratory results"

    length: Count = 28
    concepts: tuple[str, ...] = tuple(name for name, c in CONCEPTS.items() if c.kind == "lab")
    repeats: Count = 2
    within_hours: float = 72.0
    edges: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        check_concepts(self.concepts)

    def features(self) -> list[Feature]:
        return [
            Feature(f"{name}_{what}_{repeat}", Input.measured(name))
            for what in ("token", "place")
            for name in self.concepts
            for repeat in range(self.repeats)
        ]

    def look_back_hours(self) -> float:
        return self.within_hours

    def names(self) -> list[str]:
        return [""] + [
            f"{CONCEPTS[name].label}, decile {decile + 1}"
            for name in self.concepts
            for decile in range(DECILES)
        ]

    def fitted(self, histories: Iterable[History]) -> Self:
        latest = (each.last(self.concepts, self.within_hours) for each in histories)
        return msgspec.structs.replace(self, edges=decile_edges(latest))

    def compute(self, history: History) -> Floats:
        now = history.times[:, None]
        tokens: Floats = np.zeros((len(now), len(self.concepts), self.repeats))
        measured: Floats = np.full(tokens.shape, -np.inf)
        for column, (name, edges) in enumerate(zip(self.concepts, self.edges, strict=True)):
            if not len(series := history.chart.measurements.series(name)[::-1]):
                continue
            counts = (series.known <= now) & (now - series.time < self.within_hours * HOUR)
            repeat = counts.cumsum(axis=1) - 1
            row, result = np.nonzero(counts & (repeat < self.repeats))
            place = (row, column, repeat[row, result])
            tokens[place] = 1 + column * DECILES + np.searchsorted(edges, series.value[result])
            measured[place] = series.time[result]
        tokens, measured = tokens.reshape(len(now), -1), measured.reshape(len(now), -1)
        later = (-measured).argsort(axis=1, kind="stable").argsort(axis=1)
        count = np.minimum((tokens > 0).sum(axis=1, keepdims=True), self.length)
        places = np.maximum(count - later, 0)
        return np.concatenate([tokens * (places > 0), places], axis=1)
