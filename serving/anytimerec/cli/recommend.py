"""The `recommend` command."""

from typing import TYPE_CHECKING, Any

import click

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option
from anytimerec.cli.rules import rule_options, split_ids

if TYPE_CHECKING:
    from anytimerec.store.store import Store
    from anytimerec.v1.recommender_pb2 import ItemList


@click.command()
@store_options
@tenant_option
@click.option("--user", default="", help="Recommend for this user's history.")
@click.option("--items", metavar="A,B", multiple=True, callback=split_ids, help="Recommend for this basket.")
@click.option("--similar-to", metavar="ITEM", help="List the items most similar to this one instead.")
@click.option("--include-purchased", is_flag=True, help="Also rank what the user has bought before.")
@rule_options
@json_option
def recommend(
    store: "Store",
    tenant: str,
    user: str,
    items: list[str] | None,
    similar_to: str | None,
    include_purchased: bool,
    rules: dict[str, Any],
    as_json: bool,
) -> None:
    """Show what the service would recommend. With no user and no items, that is the bestsellers."""
    from anytimerec.server.json_mapping import to_dict
    from anytimerec.server.recommender import Recommender
    from anytimerec.v1 import recommender_pb2 as pb

    if similar_to is not None and (user or items):
        raise click.UsageError("--similar-to goes with neither --user nor --items")
    shared: dict[str, Any] = {"tenant": tenant, "explain": True, **rules}
    with Recommender(store) as recommender:
        if similar_to is not None:
            reply = recommender.similar_items(pb.SimilarItemsRequest(item_id=similar_to, **shared))
        else:
            request = pb.RecommendRequest(user_id=user, item_ids=items, include_purchased=include_purchased, **shared)
            reply = recommender.recommend(request)
    if as_json:
        print_json(to_dict(reply))
    else:
        _show(store, tenant, reply)


def _show(store: "Store", tenant: str, reply: "ItemList") -> None:
    from anytimerec.cli.terminal import print_table
    from anytimerec.store import items, tenants

    shop, item_ids = tenants.find(store.database, tenant), [item.item_id for item in reply.items]
    titles = {item.item_id: item.title or "" for item in items.named(store.database, shop.id, item_ids)}
    rows = [
        [item.item_id, titles.get(item.item_id, ""), f"{item.score:.4g}", item.source, ", ".join(item.because)]
        for item in reply.items
    ]
    print_table(["Item", "Title", "Score", "Source", "Because"], rows)
    if not reply.model_version:
        click.echo("No model is published yet, so these are bestsellers. 'anytimerec build' builds one.", err=True)
