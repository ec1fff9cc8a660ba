"""Assessing a batch of patients. It is pure and can be pickled, so it runs anywhere."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from cdshooks.batch.risk_assessments import risk_assessments
from fhir_mapping.writing import Resource
from wardlight_models.assessment import Assessment, assess
from wardlight_models.assessment.routing import UNASSESSED, latest_moment
from wardlight_models.assessment.summary import summarise_fully
from wardlight_models.assessment.urgency import CutOffs
from wardlight_models.bundle import Bundle
from wardlight_models.datasets.record import Pending, Record, opened


class Scored(NamedTuple):
    """A lower `rank` is more urgent. `text` holds what was asked to be shown of the patient."""

    rank: tuple[float, ...]
    text: tuple[str, ...]
    resources: list[Resource]


def as_json(assessment: Assessment) -> tuple[str, ...]:
    return (msgspec.json.encode(summarise_fully(assessment)).decode(),)


@dataclass(frozen=True)
class Scorer:
    """With `at_latest`, `as_of` is only for a chart without any vital signs."""

    models: Mapping[str, Bundle]
    cut_offs: CutOffs
    as_of: float
    at_latest: bool = False
    show: Callable[[Assessment], tuple[str, ...]] = as_json
    with_resources: bool = False

    def __call__(self, batch: Iterable[Record | Pending]) -> list[Scored]:
        return [self._score(opened(each)) for each in batch]

    def _score(self, record: Record) -> Scored:
        latest = latest_moment(record.chart) if self.at_latest else None
        as_of = self.as_of if latest is None else latest
        assessment = assess(record.chart, as_of, self.models, self.cut_offs)
        resources = list(risk_assessments(assessment)) if self.with_resources else []
        return Scored(_rank(assessment), self.show(assessment), resources)


def _rank(assessment: Assessment) -> tuple[float, ...]:
    """By urgency; then those who lack vital signs, who must not sink among the well; then risk."""
    risk, bedside = assessment.main_risk, assessment.bedside
    return (
        assessment.route in UNASSESSED,
        -assessment.urgency,
        assessment.can_estimate,
        -risk.probability if risk else 0,
        -bedside.total if bedside else 0,
    )
