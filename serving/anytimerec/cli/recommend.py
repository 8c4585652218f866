"""The `recommend` command."""

from typing import TYPE_CHECKING, Any

import click

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option

if TYPE_CHECKING:
    from anytimerec.store.store import Store
    from anytimerec.v1.recommender_pb2 import ItemList


def _ids(_: click.Context, __: click.Parameter, value: str | None) -> list[str] | None:
    import csv

    return None if value is None else [item_id for row in csv.reader(value.splitlines()) for item_id in row if item_id]


@click.command()
@store_options
@tenant_option
@click.option("--user", help="Recommend for this user's history.")
@click.option("--items", metavar="A,B", callback=_ids, help='A basket. An id that holds a comma goes in "quotes".')
@click.option("--similar-to", metavar="ITEM", help="List the items most similar to this one instead.")
@click.option("-n", "--limit", type=click.IntRange(1, 2**31), default=10, show_default=True, help="How many items.")
@click.option("--include-purchased", is_flag=True, help="Also rank what the user has bought before.")
@click.option("--category", "categories", multiple=True, help="Only items in this category; may be repeated.")
@click.option("--min-price", type=float, help="Only items that cost at least this.")
@click.option("--max-price", type=float, help="Only items that cost at most this.")
@click.option("--only", "only_item_ids", metavar="A,B", callback=_ids, help="Only these items.")
@click.option("--exclude", "exclude_item_ids", metavar="A,B", callback=_ids, help="None of these items.")
@json_option
def recommend(
    store: "Store",
    tenant: str,
    user: str | None,
    items: list[str] | None,
    similar_to: str | None,
    limit: int,
    include_purchased: bool,
    as_json: bool,
    **rules: Any,
) -> None:
    """Show what the service would recommend. With no user and no items, that is the bestsellers."""
    from anytimerec.server.json_mapping import to_dict
    from anytimerec.server.recommender import Recommender
    from anytimerec.v1 import recommender_pb2 as pb

    if similar_to is not None and (user or items):
        raise click.UsageError("--similar-to goes with neither --user nor --items")
    shared: dict[str, Any] = {"tenant": tenant, "limit": limit, "explain": True, "filter": rules}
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
    from anytimerec.store import tenants

    sql = "SELECT item_id, coalesce(title, '') FROM items WHERE tenant = ? AND item_id IN (...)"
    item_ids = [item.item_id for item in reply.items]
    titles = dict(store.database.rows_among(sql, tenants.find(store.database, tenant).id, keys=item_ids))
    rows = [
        [item.item_id, titles.get(item.item_id, ""), f"{item.score:.4g}", item.source, ", ".join(item.because)]
        for item in reply.items
    ]
    print_table(["Item", "Title", "Score", "Source", "Because"], rows)
    if not reply.model_version:
        click.echo("No model is published yet, so these are bestsellers. 'anytimerec build' builds one.", err=True)
