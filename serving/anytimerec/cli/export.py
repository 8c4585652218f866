"""The `export` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option
from anytimerec.cli.rules import rule_options
from anytimerec.events.limits import MAX_RESULTS, check_count

if TYPE_CHECKING:
    from anytimerec.store.store import Store


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@rule_options
@click.option("--include-purchased", is_flag=True, help="Also recommend what the user has bought before.")
@click.option("--wide", is_flag=True, help="Write one row for each user, as a mail merge needs.")
@click.option("--raw", is_flag=True, help="Write CSV for a program: do not protect the cells from a spreadsheet.")
@click.option("--replace", is_flag=True, help="Overwrite FILE, once the new one is whole.")
@store_options
@tenant_option
@json_option
def export(
    store: "Store",
    tenant: str,
    file: Path,
    rules: dict[str, Any],
    include_purchased: bool,
    wide: bool,
    raw: bool,
    replace: bool,
    as_json: bool,
) -> None:
    """Write every user's recommendations to FILE, a .csv or a .parquet file."""
    from anytimerec.cli import campaign
    from anytimerec.cli.terminal import progress_bar
    from anytimerec.server.recommender import Recommender
    from anytimerec.store import tenants
    from anytimerec.v1.recommender_pb2 import RecommendRequest

    check_count("results", rules["limit"], MAX_RESULTS)
    if file.suffix.lower() not in (".csv", ".parquet"):
        raise click.BadParameter("the name must end in .csv or .parquet", param_hint="FILE")
    if file.exists() and not replace:
        raise click.ClickException(f"{file} exists: add --replace to overwrite it")
    shop = tenants.find(store.database, tenant)
    request = RecommendRequest(tenant=tenant, include_purchased=include_purchased, **rules)
    mailing = campaign.Campaign(store.database, shop.id)

    with Recommender(store) as recommender, _whole(file) as draft, progress_bar() as show:
        version = recommender.recommend(request).model_version
        if shop.model_version and not version:
            raise click.ClickException(f"model version {shop.model_version} cannot be loaded: check --models")
        lists = mailing.lists(recommender, request, lambda: show("Recommending", mailing.users, shop.users))
        columns, rows = campaign.wide_table(lists, request.limit) if wide else campaign.long_table(lists)
        if file.suffix.lower() == ".csv":
            campaign.write_csv(draft, columns, rows, raw=raw)
        else:
            campaign.write_parquet(draft, columns, rows)

    counts = {"users": mailing.users, "recommendations": mailing.recommendations}
    if as_json:
        print_json({"file": str(file), **counts, "model_version": version})
    else:
        origin = f"model version {version}" if version else "bestsellers, since no model is built yet"
        click.echo(f"Wrote {mailing.recommendations:,} recommendations for {mailing.users:,} users, from {origin}.")


@contextmanager
def _whole(file: Path) -> Iterator[Path]:
    """Give a draft that takes the file's name once it is complete, so that half a campaign is never sent."""
    try:
        with TemporaryDirectory(prefix=".export-", dir=file.parent) as folder:
            yield (draft := Path(folder, file.name))
            draft.replace(file)
    except OSError as error:
        raise click.ClickException(f"cannot write {file}: {error.strerror or error}") from None
