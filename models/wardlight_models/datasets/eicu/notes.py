"""eICU has no free text. The findings ticked in its progress notes stand in for it."""

from collections.abc import Iterator
from pathlib import Path

from fhir_mapping.chart import Note
from wardlight_models.datasets.eicu.tables import STAY, at, read_table

# Numbers, and the form's own switches.
_NOT_WORDS = (
    r"Obtain Options|Weight and I&O|Hemodynamic Data|/GCS/(?!Mental)|Data/(?!HR Rhythm|Resp Mode)"
)


def read_notes(folder: Path) -> Iterator[tuple[int, Note]]:
    rows = read_table(folder, "physicalExam", "physicalexamoffset", "physicalexampath").dropna()
    rows = rows[~rows["physicalexampath"].str.contains(_NOT_WORDS)]
    findings: dict[tuple[int, float], list[str]] = {}
    for stay, offset, path in rows.sort_values([STAY, "physicalexampath"]).itertuples(index=False):
        *_, heading, finding = path.split("/")
        words = finding if heading.lower() in finding.lower() else f"{heading} {finding}"
        findings.setdefault((stay, offset), []).append(words)
    for (stay, offset), found in findings.items():
        yield stay, Note(". ".join(found), at(offset), at(offset))
