"""Bundles as tables for a terminal. It needs no training library."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from rich import box
from rich.table import Column, Table

from cdshooks.batch.display import terminal
from cdshooks.cards.wording import percent, quoted
from fhir_mapping.chart import Setting
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.assessment.routing import Route, roles_for
from wardlight_models.bundle import Bundle
from wardlight_models.bundle.folder import EVALUATION


def show(table: Table) -> None:
    terminal().print(table)


def listing(models: Mapping[str, Bundle], own: Mapping[str, Path]) -> Table:
    headings = ("Role", "Version", "Predicts", "Serves", "Validated here")
    table = Table(*headings, Column("From", overflow="fold"), box=box.SIMPLE_HEAD)
    for role, bundle in models.items():
        manifest = bundle.manifest
        cells = (_predicts(bundle), _serves(role), _validated(bundle))
        table.add_row(role, manifest.version, *cells, str(own.get(role, "shipped")))
    return table


def comparison(bundles: Mapping[str, Bundle]) -> Table:
    facts = [dict(_facts(bundle)) for bundle in bundles.values()]
    table = Table("", *(Column(name, overflow="fold") for name in bundles), box=box.SIMPLE_HEAD)
    for title in dict.fromkeys(title for each in facts for title in each):
        table.add_row(title, *(each.get(title, "") for each in facts))
    return table


def _predicts(bundle: Bundle) -> str:
    first, *others = bundle.manifest.outputs
    within = f" in {first.horizon_hours:g} h" if first.horizon_hours else ""
    return (f"{len(others) + 1} outcomes" if others else first.label) + within


def _serves(role: str) -> str:
    routes = dict.fromkeys(
        route.value
        for route in Route
        for setting in Setting
        if role in roles_for(route, setting, choosing_bed=True)
    )
    return ", ".join(routes) or "nobody: no patient is routed to this role"


def _validated(bundle: Bundle) -> str:
    if (check := bundle.manifest.validation) is None:
        return "no"
    return f"{quoted(check.site)}, {check.date}, {check.patients:,} patients"


def _facts(bundle: Bundle) -> Iterator[tuple[str, str]]:
    manifest = bundle.manifest
    yield "Model", f"{manifest.name} {manifest.version} ({manifest.runtime})"
    yield "Role", f"{manifest.role}; serves {_serves(manifest.role)}"
    yield "Predicts", _predicts(bundle)
    yield "Learned from", manifest.learned_from
    yield "Validated here", _validated(bundle)
    yield "Measurements", ", ".join(CONCEPTS[name].label for name in manifest.needs.concepts)
    evaluation = msgspec.json.decode(bundle.documents.get(EVALUATION, b"{}"))
    for output in manifest.outputs:
        about = f"{output.name}: " if len(manifest.outputs) > 1 else ""
        cuts = msgspec.structs.asdict(output.thresholds).items()
        yield f"{about}Base rate", percent(output.base_rate)
        yield f"{about}Thresholds", ", ".join(f"{k} {p:.1%}" for k, p in cuts if p is not None)
        yield f"{about}Tested", "\n".join(_tests(evaluation, output.name))


def _tests(evaluation: dict[str, Any], outcome: str) -> Iterator[str]:
    for source in evaluation.get("sources", ()):
        wanted = {"dataset": source["dataset"], "outcome": outcome, "protocol": "test"}
        results = (r["figures"] for r in evaluation["results"] if wanted.items() <= r.items())
        if not source["related"] and (found := next(results, None)):
            auroc, ratio = found["auroc"], found["observed_to_expected"]["value"]
            yield (
                f"{source['title']}: AUROC {auroc['value']:.2f} ({auroc['low']:.2f} to "
                f"{auroc['high']:.2f}), observed / predicted {ratio:.2f}, {found['events']} events"
            )
