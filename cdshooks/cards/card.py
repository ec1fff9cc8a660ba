"""What all cards share: their source, their reasons for dismissal and their Markdown."""

from collections.abc import Iterable, Sequence

from cdshooks.protocol.response import (
    SUMMARY_LIMIT,
    Card,
    CardSource,
    Coding,
    Indicator,
    Suggestion,
)
from wardlight_models.assessment.urgency import Urgency

INDICATORS: tuple[Indicator, ...] = ("info", "warning", "critical")
OVERRIDE_REASONS = [
    Coding(system="urn:wardlight:override", code=code, display=display)
    for code, display in (
        ("aware", "Already aware and treating"),
        ("expected", "Expected for this patient"),
        ("data-wrong", "The charted data is wrong"),
        ("goals-of-care", "Not in line with the goals of care"),
        ("not-my-patient", "Not my patient"),
    )
]


def card(
    topic: str,
    urgency: Urgency,
    summary: str,
    blocks: Iterable[str | None],
    suggestions: Sequence[Suggestion] = (),
) -> Card:
    indicator = INDICATORS[urgency]
    # Epic remembers a dismissal by topic, so each urgency has its own.
    code = Coding(system="urn:wardlight:topic", code=topic + indicator.title())
    return Card(
        summary=summary if len(summary) <= SUMMARY_LIMIT else summary[: SUMMARY_LIMIT - 1] + "…",
        indicator=indicator,
        source=CardSource(label="Wardlight", topic=code),
        detail="\n\n".join(filter(None, blocks)) or None,
        suggestions=list(suggestions),
        selection_behavior="any" if suggestions else None,
        override_reasons=OVERRIDE_REASONS,
    )


def paragraph(title: str, text: str | None) -> str | None:
    return f"**{title}:** {text.rstrip('.')}." if text else None


def bullets(title: str | None, items: Iterable[str]) -> str | None:
    lines = "\n".join(f"- {item}" for item in items)
    return (f"**{title}**\n\n{lines}" if title else lines) if lines else None
