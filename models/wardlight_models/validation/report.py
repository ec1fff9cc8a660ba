"""The report as one HTML file that needs nothing else, with the same findings as JSON beside it."""

from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fhir_mapping.errors import InputError
from wardlight_models.evaluation.figures import SMALLEST_CELL
from wardlight_models.evaluation.metrics import RESAMPLES, Estimate
from wardlight_models.validation import verdict
from wardlight_models.validation.findings import Findings
from wardlight_models.validation.plots import draw

# Both files have this near their start.
_SIGNATURE = b"wardlight_report"


def _number(value: float | None, form: str = ",") -> str:
    return format(value, form) if value is not None and isfinite(value) else "\N{EN DASH}"


def _interval(found: Estimate | None, form: str) -> Markup:
    if found is None or not isfinite(found.low):
        return escape(_number(found and found.value, form))  # type: ignore[arg-type]
    value, low, high = (_number(each, form) for each in (found.value, found.low, found.high))
    return Markup("{} <small>{} to {}</small>").format(value, low.rstrip("%"), high.rstrip("%"))


def render(findings: Findings) -> str:
    pages = Environment(
        loader=PackageLoader("wardlight_models.validation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": _number, "interval": _interval, "grade": verdict.ratio_grade}
    return pages.get_template("report.html").render(
        report=findings,
        found=findings.performance,
        plots=draw(findings),
        rules=verdict,
        smallest=SMALLEST_CELL,
        resamples=RESAMPLES,
    )


def check_writable(path: Path) -> None:
    """Only an earlier report may be written over."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report's name must end in .html, which {path} does not")
    try:
        for each in (path, path.with_suffix(".json")):
            if each.exists():
                with each.open("rb") as file:
                    if _SIGNATURE not in file.read(400):
                        raise InputError(f"{each} exists and is not a report; choose another --out")
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryDirectory(dir=path.parent).cleanup()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from None


def write_report(findings: Findings, path: Path) -> None:
    files = {
        path.with_suffix(".json"): msgspec.json.encode(findings),
        path: render(findings).encode(),
    }
    try:
        with TemporaryDirectory(prefix=".writing-", dir=path.parent) as scratch:
            for target, content in files.items():
                Path(scratch, target.name).write_bytes(content)
            for target in files:
                Path(scratch, target.name).replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from None
