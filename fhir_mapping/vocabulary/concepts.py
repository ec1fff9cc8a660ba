"""What can be measured: each concept with its canonical unit, bounds and words."""

import math
from dataclasses import dataclass
from enum import IntEnum

from fhir_mapping.vocabulary.tables import read_table


class OxygenDevice(IntEnum):
    """The values of `o2_device`."""

    ROOM_AIR = 0
    OXYGEN = 1
    NASAL_CANNULA = 2
    MASK = 3
    HIGH_FLOW = 4
    NON_INVASIVE_VENTILATION = 5
    INVASIVE_VENTILATION = 6


class Consciousness(IntEnum):
    """The values of `acvpu`."""

    ALERT = 0
    CONFUSED = 1
    RESPONDS_TO_VOICE = 2
    RESPONDS_TO_PAIN = 3
    UNRESPONSIVE = 4


class Effort(IntEnum):
    """The values of `resp_effort`."""

    NORMAL = 0
    MILDLY_INCREASED = 1
    MODERATELY_INCREASED = 2
    SEVERELY_INCREASED = 3


SCALES: dict[str, type[IntEnum]] = {
    "o2_device": OxygenDevice,
    "acvpu": Consciousness,
    "resp_effort": Effort,
}


@dataclass(frozen=True, slots=True)
class Concept:
    """`lowest` and `highest` bound the possible; the normal range is an adult's, NaN if none."""

    index: int
    name: str
    label: str
    kind: str  # vital, assessment or lab
    unit: str  # UCUM
    shown_unit: str
    digits: int
    lowest: float
    highest: float
    normal_low: float
    normal_high: float

    def show(self, value: float) -> str:
        """The value as a clinician writes it: `4.6 mmol/L`, `118/min`, `nasal cannula`."""
        if scale := SCALES.get(self.name):
            return scale(round(value)).name.lower().replace("_", " ")
        gap = "" if self.shown_unit[:1] in ("", "/", "%") else " "
        return f"{value:.{self.digits}f}{gap}{self.shown_unit}"


CONCEPTS = {
    row["name"]: Concept(
        index,
        row["name"],
        row["label"],
        row["kind"],
        row["unit"],
        row["shown_unit"],
        int(row["digits"]),
        *(
            float(row[key] or math.nan)
            for key in ("lowest", "highest", "normal_low", "normal_high")
        ),
    )
    for index, row in enumerate(read_table("concepts"))
}
CONCEPTS_BY_INDEX = tuple(CONCEPTS.values())

# The treatments that Wardlight predicts, with the words that cards use for them.
TREATMENTS = {
    "antimicrobial": "antimicrobial",
    "fluid_bolus": "fluid bolus",
    "antiarrhythmic": "antiarrhythmic",
    "diuretic": "diuretic",
    "inhaled_bronchodilator": "inhaled bronchodilator",
    "transfusion": "transfusion",
    "invasive_ventilation": "invasive ventilation",
    "vasoactive": "vasoactive drug",
    "anticoagulant": "anticoagulant",
    "steroid": "steroid",
}
