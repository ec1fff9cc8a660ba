"""`wardlight models`: list, show and compare bundles."""

from typing import TYPE_CHECKING

import click

from cdshooks.cli.source_options import setup_options

if TYPE_CHECKING:
    from cdshooks.batch.setup import Setup


@click.command()
@click.argument("names", metavar="[ROLE|FOLDER]...", nargs=-1)
@click.option("--card", is_flag=True, help="Print the model card, as Markdown.")
@setup_options
def command(setup: "Setup", names: tuple[str, ...], card: bool) -> None:
    """List the models that would be served; show one; or compare several.

    `[models]` in the settings puts a bundle in a role. The figures here are each bundle's own; to
    compare on the same patients, run `wardlight validate --against`.
    """
    from cdshooks.batch.inventory import comparison, listing, show
    from wardlight_models.bundle.folder import CARD

    chosen = [setup.bundle(name) for name in names]
    if card:
        for bundle in chosen or setup.advisor.models.values():
            click.echo(bundle.documents.get(CARD, b"").decode())
    elif chosen:
        show(comparison(dict(zip(names, chosen, strict=True))))
    else:
        show(listing(setup.advisor.models, setup.settings.models if setup.settings else {}))
