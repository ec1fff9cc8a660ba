"""Who is held out. A hospital's or patient's lot is drawn from its name, so it never moves."""

import hashlib
from datetime import UTC, date, datetime, time
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from msgspec import Meta
from numpy.typing import NDArray

from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle.manifest import Data

Names = NDArray[np.object_]
Folds = NDArray[np.intp]


def lots(names: Names) -> Floats:
    """For each name, a number from 0 to 1 that looks random and is always the same."""
    codes, distinct = pd.factorize(names)
    digests = (hashlib.blake2b(name.encode(), digest_size=6).digest() for name in distinct)
    return np.array([int.from_bytes(digest) / 2**48 for digest in digests])[codes]


class Split(Data, frozen=True):
    """A recipe's `[split]`: the test set, and the folds in which the rest is validated.

    The test set is `test_share` of the patients, of the sites, or of the latest rows, unless
    `test_sites` or `test_from` names it.
    """

    by: Literal["patient", "site", "time"] = "patient"
    test_share: Annotated[float, Meta(gt=0, lt=1)] = 0.25
    test_sites: tuple[str, ...] = ()
    test_from: date | None = None
    folds: Annotated[int, Meta(ge=2, le=20)] = 5

    def words(self) -> str:
        if self.test_sites:
            return f"held-out set {' and '.join(self.test_sites)}"
        if self.test_from:
            return f"visits from {self.test_from} on"
        return {"patient": "held-out patients", "site": "held-out hospitals"}.get(
            self.by, "later visits"
        )

    def is_test(self, site: Names, person: Names, times: Floats) -> Flags:
        if self.test_sites:
            return np.isin(site, self.test_sites)
        if self.test_from:
            return times >= datetime.combine(self.test_from, time(), UTC).timestamp()
        if self.by == "time":
            return times > float(np.quantile(times, 1 - self.test_share))
        return self._lots(site, person) < self.test_share

    def fold(self, site: Names, person: Names) -> Folds:
        # The later digits of a lot are independent of the first, which chose the test set.
        return (self._lots(site, person) * 2**24).astype(np.intp) % self.folds

    def _lots(self, site: Names, person: Names) -> Floats:
        return lots(site if self.by == "site" else person)


def apart_from(held_out: Flags, person: Names) -> Flags:
    """The rows of patients who have no held-out row."""
    codes, distinct = pd.factorize(person)
    apart: Flags = np.bincount(codes[held_out], minlength=len(distinct))[codes] == 0
    return apart
