"""A report as tables for a terminal."""

from collections.abc import Iterable, Iterator, Mapping

from rich import box
from rich.console import RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from cdshooks.monitoring.report import EhrReport, ModelReport
from wardlight_models.evaluation.drift import FEWEST_VALUES

_MISSING_GAP = 0.2


def render(report: EhrReport) -> Iterator[RenderableType]:
    burden = report.alerts_per_100_patient_days
    yield Rule(Text(report.ehr))
    yield _text(f"Calls: {_listed(report.calls)}")
    yield _text(f"Unanswered, by HTTP status: {_listed(report.unanswered)}")
    yield _text(f"Assessed: {report.patients:,} patients on {report.patient_days:,} patient-days")
    yield _text(
        f"Alerts per 100 patient-days: {burden.shown:.1f} shown, {burden.raised:.1f} raised, "
        f"{burden.distinct:.1f} distinct"
    )
    share = "no feedback" if report.acceptance is None else f"{report.acceptance:.0%}"
    yield _text(f"Accepted, of the cards with feedback: {share}")
    yield from _table(
        ("Card", "Urgency", "Raised", "Shown", "Accepted", "Overridden", "Withheld"),
        (
            (
                c.subject,
                c.indicator,
                c.raised,
                c.shown,
                c.accepted,
                c.overridden,
                _listed(c.withheld),
            )
            for c in report.cards
        ),
    )
    yield from _table(("Override reason", "Cards"), report.override_reasons.items())
    yield from _table(("Suggestion", "Accepted"), report.accepted_suggestions.items())
    yield from _table(
        ("Model", "Scored", "Abstained"),
        (
            (
                model.role,
                model.outcomes.get("scored", 0),
                _listed({why: n for why, n in model.outcomes.items() if why != "scored"}),
            )
            for model in report.models
        ),
    )
    for model in report.models:
        yield from _drift(model)


def _drift(model: ModelReport) -> Iterator[RenderableType]:
    """Only what has moved; `--json` has it all."""
    title = f"Drift of {model.role} {model.version}"
    if all(drift.index is None for drift in model.drift):
        yield _text(f"{title}: fewer than {FEWEST_VALUES} scored patient-days")
        return
    moved = [
        drift
        for drift in sorted(model.drift, key=lambda drift: -(drift.index or 0))
        if drift.verdict in ("moderate", "large")
        or abs(drift.missing - drift.missing_in_training) >= _MISSING_GAP
    ]
    yield _text(f"{title}: {len(moved)} of {len(model.drift)} inputs and scores have moved")
    yield from _table(
        ("Name", "Kind", "Values", "Index", "Shift", "Missing", "In training"),
        (
            (
                *(d.name, d.kind, d.values, "" if d.index is None else f"{d.index:.2f}"),
                *(d.verdict, f"{d.missing:.0%}", f"{d.missing_in_training:.0%}"),
            )
            for d in moved
        ),
    )


def _table(headers: tuple[str, ...], rows: Iterable[tuple[str | int, ...]]) -> Iterator[Table]:
    table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(
            *(Text(f"{c:,}", justify="right") if isinstance(c, int) else _text(c) for c in row)
        )
    if table.row_count:
        yield table


def _listed(counts: Mapping[str, int] | Mapping[int, int]) -> str:
    listed = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    return listed.replace("_", " ") or "none"


def _text(words: str) -> Text:
    """An override reason is the EHR's text: neither markup nor a terminal's control codes."""
    return Text("".join(c if c.isprintable() else " " for c in words), overflow="fold")
