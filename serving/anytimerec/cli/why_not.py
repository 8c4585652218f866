"""The `why-not` command."""

from typing import TYPE_CHECKING, Any

import click

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option
from anytimerec.cli.rules import rule_options, split_ids

if TYPE_CHECKING:
    from anytimerec.store.store import Store


@click.command("why-not")
@click.argument("item")
@click.option("--user", help="Whose list it is.")
@click.option("--items", metavar="A,B", multiple=True, callback=split_ids, help="A basket.")
@rule_options
@click.option("--include-purchased", is_flag=True, help="The list may hold what the user has bought before.")
@store_options
@tenant_option
@json_option
def why_not(
    store: "Store",
    tenant: str,
    item: str,
    user: str | None,
    items: list[str] | None,
    rules: dict[str, Any],
    include_purchased: bool,
    as_json: bool,
) -> None:
    """Say why ITEM is not among the recommendations for a user or a basket."""
    from anytimerec.cli.diagnosis import diagnose
    from anytimerec.cli.terminal import printable
    from anytimerec.server.recommender import Recommender
    from anytimerec.v1.recommender_pb2 import RecommendRequest

    if not user and not items:
        raise click.UsageError("name a user with --user, or a basket with --items")
    request = RecommendRequest(
        tenant=tenant, user_id=user or "", item_ids=items, include_purchased=include_purchased, **rules
    )
    with Recommender(store) as recommender:
        verdict = diagnose(store.database, recommender, request, item)
    if as_json:
        print_json({"item_id": item, **verdict._asdict()})
    else:
        click.echo(printable(f"{item}: {verdict.message}."))
