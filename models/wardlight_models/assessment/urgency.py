"""How urgent a finding is, and the cut-offs that decide it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from msgspec.structs import replace

from wardlight_models.bundle.manifest import Output, Thresholds


class Urgency(IntEnum):
    INFO = 0
    WARNING = 1
    CRITICAL = 2


@dataclass(frozen=True)
class CutOffs:
    """`models` overrides a bundle's own thresholds: role (or treatment), then threshold name."""

    news2_warning: int = 5
    news2_critical: int = 7
    pews_critical: int = 8
    models: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def for_model(self, name: str, output: Output) -> Thresholds:
        own = self.models.get(name)
        return replace(output.thresholds, **own) if own else output.thresholds


def reaches(probability: float, threshold: float | None) -> bool:
    return threshold is not None and probability >= threshold
