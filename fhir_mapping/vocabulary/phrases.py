"""Whole-word matching of known phrases in charted text."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Generic, TypeVar
from unicodedata import normalize

Meaning = TypeVar("Meaning")

_WORD = re.compile(r"[^\W_]+")
_CLAUSE_END = re.compile(r"[,;:()]|\.(?!\d)| - ")
# How many words each denial reaches, within its clause: "non-traumatic bleed" is a bleed.
_DENIALS = {"non": 1} | dict.fromkeys(("no", "not", "without", "denies", "never"), 3)
# Beside one of these, a phrase is only being talked about: "risk of bleeding", "DNR revoked".
_DOUBTS = frozenset(
    "risk screening screen ruled consult consultation referral discussed discussion meeting "
    "education consent rescinded revoked reversed declined declines refused discontinue "
    "discontinued prophylaxis".split()
)
# These cast doubt only on what follows: "family history of stroke", but "DNR per family".
_DOUBTS_AHEAD = frozenset(
    "history hx family rule possible possibly discuss consider considering if "
    "trying planning wants partner born".split()
)


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing, or how an accent is encoded."""
    return " ".join(normalize("NFC", text).casefold().split())


def words(text: str) -> list[str]:
    return _WORD.findall(folded(text))


class Phrases(Generic[Meaning]):
    """Where phrases overlap, the longest wins: "ICU stepdown" is not "ICU"."""

    def __init__(self, phrases: Iterable[tuple[str, Meaning]] = ()) -> None:
        self._meanings: dict[tuple[str, ...], list[Meaning]] = {}
        self._longest: dict[str, int] = {}
        for phrase, meaning in phrases:
            self.add(phrase, meaning)

    def add(self, phrase: str, meaning: Meaning, *, replace: bool = False) -> None:
        if key := tuple(words(phrase)):
            self._meanings[key] = [*([] if replace else self._meanings.get(key, [])), meaning]
            self._longest[key[0]] = max(len(key), self._longest.get(key[0], 0))

    def mentioned(self, text: str) -> list[Meaning]:
        return [meaning for _, meanings in self._pieces(words(text)) for meaning in meanings]

    def asserted(self, text: str) -> list[Meaning]:
        """What the text states as a fact, leaving out what it denies or doubts."""
        clauses = [words(clause) for clause in _CLAUSE_END.split(text)]
        tokens = [word for clause in clauses for word in clause]
        clause_of = [number for number, clause in enumerate(clauses) for _ in clause]
        found: list[Meaning] = []
        denial, denied_until, doubted = 0, -1, False
        for position, meanings in self._pieces(tokens):
            word = tokens[position]
            if meanings:
                denied = position <= denied_until and clause_of[position] == clause_of[denial]
                found += () if denied or doubted else meanings
            elif word in _DOUBTS:
                return []
            elif word in _DENIALS:
                denial, denied_until = position, position + _DENIALS[word]
            elif word == "for" and position and tokens[position - 1] == "negative":
                denial, denied_until = position, position + _DENIALS["no"]
            else:
                doubted |= word in _DOUBTS_AHEAD
        return found

    def declared(self, text: str, padding: Collection[str]) -> list[Meaning]:
        """What the text opens with, in clauses that hold nothing but phrases and `padding`."""
        found: list[Meaning] = []
        for tokens in map(words, _CLAUSE_END.split(text)):
            pieces = list(self._pieces(tokens))
            if not all(meanings or tokens[position] in padding for position, meanings in pieces):
                break
            found += [meaning for _, meanings in pieces for meaning in meanings]
        return found

    def _pieces(self, tokens: list[str]) -> Iterator[tuple[int, Sequence[Meaning]]]:
        """Where each phrase starts, with its meanings, and each other word, with none."""
        position = 0
        while position < len(tokens):
            for length in range(self._longest.get(tokens[position], 0), 0, -1):
                if meanings := self._meanings.get(tuple(tokens[position : position + length])):
                    yield position, meanings
                    position += length
                    break
            else:
                yield position, ()
                position += 1
