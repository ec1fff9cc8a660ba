"""An Assessment as plain data, for `wardlight score --json` and the audit trail."""

from collections import Counter
from math import isnan
from typing import Any

import numpy as np

from fhir_mapping.reading.times import timestamp
from fhir_mapping.vocabulary.concepts import CONCEPTS_BY_INDEX
from wardlight_models import scores
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.facts import RESULT_HOURS, Facts
from wardlight_models.assessment.risks import drivers

_DIGITS = 5


def summarise(assessment: Assessment) -> dict[str, Any]:
    facts, bedside = assessment.facts, assessment.bedside
    return {
        "patient": facts.chart.patient.id,
        "as_of": timestamp(facts.as_of),
        "setting": facts.setting,
        "route": assessment.route,
        "urgency": assessment.urgency.name.lower(),
        "inputs": _inputs(facts),
        "scores": {bedside.name: bedside.total} if bedside else {},
        "score_points": bedside.points if bedside else {},
        "score_missing": bedside.missing if bedside else (),
        "risks": {
            role: _risk(assessment, role) for role in assessment.models if role != "treatments"
        },
        "treatments": _treatments(assessment),
        "models": {role: assessment.models[role].manifest.version for role in assessment.roles},
        "unread": {s: a for s, a in facts.chart.sources.items() if not facts.chart.has_all_of(s)},
    }


def summarise_fully(assessment: Assessment) -> dict[str, Any]:
    """With what no card needs: the other bedside scores, all drivers and what was left out."""
    summary, facts = summarise(assessment), assessment.facts
    if bedside := assessment.bedside:
        others = (scores.mews, scores.qsofa) if facts.is_adult else (scores.pews,)
        totals = {score.__name__: score(facts.history).total[-1] for score in others}
        summary["scores"] |= {name: int(n) for name, n in totals.items() if not isnan(n)}
        summary["scores"][bedside.name] = bedside.total
    for role, risk in assessment.risks.items():
        weights = {d.input.key: round(d.weight, 3) for d in drivers(risk, facts)}
        summary["risks"][role]["drivers"] = weights
    left_out: Counter[str] = Counter()
    for omission, count in facts.chart.omissions.items():
        left_out[omission.reason] += count
    return summary | {"left_out": left_out}


def _inputs(facts: Facts) -> dict[str, dict[str, Any]]:
    recent = np.flatnonzero(facts.history.hours_old[-1] <= RESULT_HOURS).tolist()
    findings = [f for i in recent if (f := facts.latest(CONCEPTS_BY_INDEX[i].name, RESULT_HOURS))]
    times = {time: timestamp(time) for time in {finding.time for finding in findings}}
    return {
        f.concept.name: {"value": f.value, "unit": f.concept.unit, "time": times[f.time]}
        for f in findings
    }


def _risk(assessment: Assessment, role: str) -> dict[str, Any]:
    stated: dict[str, Any] = {"status": assessment.status(role)}
    if risk := assessment.risks.get(role):
        stated["probability"] = round(risk.probability, _DIGITS)
        stated |= {"zone": risk.zone} if risk.zone else {}
    return stated


def _treatments(assessment: Assessment) -> dict[str, dict[str, Any]]:
    bundle, status = assessment.models.get("treatments"), assessment.status("treatments")
    outputs = bundle.manifest.outputs if bundle else ()
    stated: dict[str, dict[str, Any]] = {output.name: {"status": status} for output in outputs}
    for kind, probability in assessment.treatments.items():
        stated[kind]["probability"] = round(probability, _DIGITS)
    for option in assessment.options:
        by = "rule" if option.rule else "model"
        stated.setdefault(option.kind, {"status": status})["put_forward_by"] = by
    return stated
