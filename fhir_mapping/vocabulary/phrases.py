"""Whole-word matching of known phrases in charted text."""

import re
from collections.abc import Iterable
from typing import Generic, TypeVar

Meaning = TypeVar("Meaning")

_WORD = re.compile(r"[^\W_]+")
_DENIALS = frozenset({"no", "not", "non", "without", "denies", "negative", "never"})
_DENIAL_REACH = 3
# Beside one of these, a phrase is only being talked about: "risk of bleeding", "DNR revoked".
_DOUBTS = frozenset(
    "risk history hx family screening screen rule ruled possible possibly consult consultation "
    "referral discuss discussed discussion consider considering education consent rescinded "
    "revoked reversed declined declines refused discontinue discontinued prophylaxis".split()
)


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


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
        return self._scan(words(text))[0]

    def asserted(self, text: str) -> list[Meaning]:
        """What the text states as a fact, leaving out what it denies or doubts."""
        return self._scan(words(text))[1]

    def _scan(self, tokens: list[str]) -> tuple[list[Meaning], list[Meaning]]:
        mentioned: list[Meaning] = []
        asserted: list[Meaning] = []
        position, denied_until, doubted = 0, -1, False
        while position < len(tokens):
            word = tokens[position]
            for length in range(self._longest.get(word, 0), 0, -1):
                if meanings := self._meanings.get(tuple(tokens[position : position + length])):
                    mentioned += meanings
                    asserted += meanings if position > denied_until else ()
                    position += length
                    break
            else:
                doubted |= word in _DOUBTS
                if word in _DENIALS:
                    denied_until = position + _DENIAL_REACH
                position += 1
        return mentioned, [] if doubted else asserted
