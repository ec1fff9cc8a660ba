"""From figures to a verdict, by rules that the report states."""

from collections.abc import Iterator, Sequence

from wardlight_models.evaluation.figures import SMALLEST_CELL, Figures
from wardlight_models.evaluation.metrics import Estimate
from wardlight_models.validation.findings import Check, Grade, Input, Performance, Verdict
from wardlight_models.validation.inputs import DRIFTED, NEVER_CHARTED, RARER

LEAST_AUROC = 0.6
AMPLE_EVENTS = 100
# How far a ratio may lie from 1, either way, before it warns and before it is grave.
WARNS_FROM, GRAVE_FROM = 1.25, 1.5

_MOST_NAMED = 4


def ratio_grade(ratio: Estimate) -> Grade:
    """A ratio whose interval takes in 1 may be chance, and is never graded worse than caution."""
    if 1 / WARNS_FROM <= ratio.value <= WARNS_FROM:
        return "good"
    is_grave = not 1 / GRAVE_FROM <= ratio.value <= GRAVE_FROM
    return "bad" if is_grave and _is_sure(ratio) else "caution"


def _is_sure(ratio: Estimate) -> bool:
    return ratio.high < 1 or ratio.low > 1


def verdict(
    found: Performance | None,
    development: Figures | None,
    inputs: Sequence[Input],
    events_not_recorded: Sequence[str] = (),
) -> Verdict:
    gaps = [_inputs(inputs), *_outcome(events_not_recorded)]
    if found is None:
        advice = (
            f"A result needs at least {SMALLEST_CELL} patients with the outcome and as many "
            "without. The cohort's flow and the inputs below show what these records lack."
        )
        headline = "Too few events to judge this model"
        return Verdict("too few events", "bad", headline, advice, gaps)
    ranking, bedside = _ranking(found.figures, development), _against_bedside(found)
    calibration, evidence = _calibration(found.figures), _evidence(found.figures)
    fitted = [calibration, *_threshold(found, development)]
    checks = [ranking, bedside, *fitted, _fairness(found), *gaps, evidence]
    if "bad" in (ranking.grade, bedside.grade):
        advice = (
            "It is not shown to rank these patients well enough, and recalibration cannot mend "
            "that. Look for unmapped inputs with `wardlight check`, gather more patients, or "
            "train on your own records."
        )
        return Verdict("do not use", "bad", "Do not use this model here", advice, checks)
    if any(check.grade == "bad" for check in fitted):
        advice = (
            "It ranks these patients usefully, but its percentages or thresholds do not fit them. "
            "`wardlight calibrate` refits both."
        ) + " It will need more patients than these." * (evidence.grade != "good")
        return Verdict("recalibrate", "caution", "Recalibrate before use", advice, checks)
    if "caution" in (bedside.grade, calibration.grade, evidence.grade):
        advice = "Nothing rules it out, but these records do not settle it. Validate on more."
        return Verdict("uncertain", "caution", "Promising, but not yet shown", advice, checks)
    advice = (
        "It ranks these patients better than the bedside score, and its percentages hold. Weigh "
        "any cautions and the alert burden, then run it in shadow mode before showing cards."
    )
    return Verdict("trial", "good", "Fit for a silent trial", advice, checks)


def _ranking(found: Figures, development: Figures | None) -> Check:
    auroc, text = found.auroc, f"AUROC {found.auroc:.2f}"
    if auroc.low <= LEAST_AUROC:
        return Check("Ranking", "bad", f"{text}, which is not surely above {LEAST_AUROC}.")
    if development is None:
        return Check("Ranking", "good", f"{text}.")
    has_dropped = auroc.high < development.auroc.value
    change = "down from" if has_dropped else "against"
    text = f"{text}, {change} {development.auroc.value:.2f} where it was developed."
    return Check("Ranking", "caution" if has_dropped else "good", text)


def _against_bedside(found: Performance) -> Check:
    score = found.scores[1]
    title, lead = f"Against {score.name}", score.lead or Estimate(0, 0, 0)
    grade: Grade = "good" if lead.low > 0 else "bad" if lead.high < 0 else "caution"
    word = {"good": "Better than", "bad": "Worse than", "caution": "Not clearly apart from"}[grade]
    text = f"{word} {score.name}, whose AUROC is {score.auroc.value:.2f}: a difference of"
    return Check(title, grade, f"{text} {lead:+.2f}.")


def _calibration(found: Figures) -> Check:
    ratio, slope = found.observed_to_expected, found.slope
    off = [each for each in (ratio, slope) if ratio_grade(each) != "good"]
    grade: Grade = "bad" if any(map(_is_sure, off)) else "caution" if off else "good"
    text = f"{ratio.value:.2f} events happened for each one predicted; the slope is {slope:.2f}."
    return Check("Calibration", grade, text)


def _threshold(found: Performance, development: Figures | None) -> Iterator[Check]:
    """Good ranking and calibration can hide a threshold that misses far more than it promised."""
    alarm = found.alarms[0]
    points = development.points.values() if development else ()
    for promised in [point for point in points if point.threshold == alarm.threshold][:1]:
        grade: Grade = "good"
        if alarm.sensitivity.high * WARNS_FROM < promised.sensitivity:
            grade = "bad"
        elif alarm.flag_rate.low > promised.alert_rate * GRAVE_FROM:
            grade = "caution"
        text = (
            f"At “{alarm.name.lower()}”, sensitivity is {alarm.sensitivity.value:.0%} with "
            f"{alarm.flag_rate.value:.1%} flagged, against {promised.sensitivity:.0%} with "
            f"{promised.alert_rate:.1%} where it was developed."
        )
        yield Check("Threshold", grade, text)


def _fairness(found: Performance) -> Check:
    apart = [
        f"{attribute.name.lower()} {group.name}"
        for attribute in found.attributes
        for group in attribute.groups
        if (ratio := group.ratios.get("sensitivity"))
        and ratio_grade(ratio) != "good"
        and _is_sure(ratio)
    ]
    if apart:
        return Check("Fairness", "caution", f"Sensitivity differs for {_some(apart)}.")
    compared = [each.name.lower() for each in found.attributes if len(each.groups) > 1]
    if not compared:
        return Check("Fairness", "caution", "No two groups are large enough to compare.")
    return Check("Fairness", "good", f"No clear gap in sensitivity by {' or '.join(compared)}.")


def _inputs(inputs: Sequence[Input]) -> Check:
    kinds = {"Never charted": NEVER_CHARTED, "Much rarer here": RARER, "Drifted": DRIFTED}
    faults = [
        f"{title}: {_some(names)}."
        for title, alert in kinds.items()
        if (names := [each.label for each in inputs if alert in each.alerts])
    ]
    fine = "All are charted here, and none is known to differ much from training."
    return Check("Inputs", "caution" if faults else "good", " ".join(faults) or fine)


def _outcome(absent: Sequence[str]) -> Iterator[Check]:
    if absent:
        kinds = _some([name.replace("_", " ") for name in absent])
        text = f"No chart records: {kinds}. Unless labels stand in, those events go uncounted."
        yield Check("Outcome", "caution", text)


def _evidence(found: Figures) -> Check:
    text = f"{found.events:,} of {found.patients:,} patients had the outcome"
    if found.events < AMPLE_EVENTS:
        return Check("Evidence", "caution", f"{text}; a firm result needs {AMPLE_EVENTS}.")
    return Check("Evidence", "good", f"{text}.")


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
