"""Scored patients for a terminal: a block each, or one ranked table."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from cdshooks.cards import wording
from cdshooks.cards.status import headline
from cdshooks.cards.treatments import options_to_show
from fhir_mapping.reading.times import timestamp
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.risks import drivers
from wardlight_models.assessment.routing import UNASSESSED
from wardlight_models.assessment.treatments import Option

_COLOURS = {"info": "blue", "warning": "bold yellow", "critical": "bold red", "": ""}
_LABELS = ("Triage", "Trend", "Raises risk", "Bedside score", "Consider", "Gaps", "Model")
_IN_FULL_UP_TO = 5


def describe(assessment: Assessment) -> tuple[str, ...]:
    """Patient, place, time, urgency and headline; then a text for each of `_LABELS`."""
    facts, risk, triage = assessment.facts, assessment.main_risk, assessment.triage
    patient = "".join(filter(str.isprintable, facts.chart.patient.id))
    head = (patient, facts.setting, timestamp(facts.as_of))
    if assessment.route in UNASSESSED:
        return (*head, "", f"Not assessed: {assessment.route.replace('_', ' ')}")
    return (
        *head,
        assessment.urgency.name.lower(),
        headline(assessment),
        f"{wording.risk_phrase(triage)} ({triage.zone} zone)" if triage else "",
        wording.sentence(wording.trend(assessment) or ""),
        "\n".join(wording.driver_text(d, facts) for d in (drivers(risk, facts) if risk else ())),
        "\n".join(wording.scoring_parts(assessment) or map(str, assessment.extremes)),
        "\n".join(_option(option, assessment) for option in options_to_show(assessment)),
        "\n".join(wording.gaps(assessment)),
        wording.provenance(risk.bundle) if risk else "",
    )


def _option(option: Option, assessment: Assessment) -> str:
    name = wording.sentence(wording.treatment_name(option.kind))
    if option.on_record and option.is_under_way:
        return f"{name}: {wording.record_text(option.on_record, assessment.facts.as_of)}"
    cautions = "; ".join(map(wording.caution_text, option.cautions))
    reason = wording.option_reason(option, assessment)
    return f"{name}: {reason}" + (f". Caution: {cautions}" if cautions else "")


def terminal() -> Console:
    """Text stays text, and is seldom wrapped when it goes to a file or a pipe."""
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def show(patients: Sequence[tuple[str, ...]], *, as_table: bool) -> None:
    console = terminal()
    if as_table or len(patients) > _IN_FULL_UP_TO:
        console.print(_ranking(patients))
        console.print("Add --patient ID for one patient's drivers, treatments and gaps.")
        return
    for number, (patient, place, time, urgency, summary, *details) in enumerate(patients):
        title = Text.assemble("\n" * bool(number), (patient, "bold"), (f"  {place}, {time}", "dim"))
        console.print(title)
        console.print(Text.assemble((f"{urgency.upper()} ".lstrip(), _COLOURS[urgency]), summary))
        grid = Table.grid(Column(style="dim", no_wrap=True), Column(), padding=(0, 2))
        for label, text in zip(_LABELS, details, strict=False):
            if text:
                grid.add_row(f"  {label}", Text(text))
        console.print(grid)


def _ranking(patients: Sequence[tuple[str, ...]]) -> Table:
    has_one_time = len({time for _, _, time, *_ in patients}) == 1
    table = Table(
        Column("#", justify="right"),
        Column("Patient", overflow="fold"),
        *("Place", *(() if has_one_time else ("As of",)), "Urgency", "Assessment"),
        title=f"As of {patients[0][2]}" if has_one_time else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
    )
    for rank, (patient, place, time, urgency, summary, *_) in enumerate(patients, 1):
        texts = map(Text, (str(rank), patient, place, *(() if has_one_time else (time,))))
        table.add_row(*texts, Text(urgency, _COLOURS[urgency]), Text(summary))
    return table
