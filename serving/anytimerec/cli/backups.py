"""The `backup` and `restore` commands."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from anytimerec.cli.options import check_exists, json_option, print_json, store_options

if TYPE_CHECKING:
    from anytimerec.store.backup import Contents
    from anytimerec.store.store import Store


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Overwrite FILE, once the new backup is whole.")
@store_options
@json_option
def backup(store: "Store", file: Path, replace: bool, as_json: bool) -> None:
    """Save all data, offsets and models to the ZIP file FILE. The service may be running."""
    from anytimerec.store.backup import backup

    check_exists(store)
    if file.exists() and not replace:
        raise click.ClickException(f"{file} exists: add --replace to overwrite it")
    _report("Saved", backup(store, file), as_json)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Discard all that the database holds now.")
@store_options
@json_option
def restore(store: "Store", file: Path, replace: bool, as_json: bool) -> None:
    """Load the backup FILE into any database and model store. The service may be running."""
    from anytimerec.store.backup import restore

    _report("Restored", restore(store, file, replace=replace), as_json)


def _report(verb: str, contents: "Contents", as_json: bool) -> None:
    if as_json:
        print_json(contents._asdict())
        return
    click.echo(
        f"{verb} tenants: {contents.tenants:,}, order lines: {contents.lines:,},"
        f" model files: {contents.model_files:,}, Kafka offsets: {contents.partitions:,}."
    )
    if contents.tenants_to_rebuild:
        click.echo(f"Tenants whose model was unreadable, and will be built again: {contents.tenants_to_rebuild:,}.")
