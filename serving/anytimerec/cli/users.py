"""The `user` commands: what a customer may ask of a shop that holds their data."""

from typing import TYPE_CHECKING

import click

from anytimerec.cli.options import check_exists, json_option, print_json, store_options, tenant_option
from anytimerec.events.limits import check_id
from anytimerec.store.clock import in_iso, now_ms

if TYPE_CHECKING:
    from anytimerec.store.store import Store


@click.group()
def user() -> None:
    """Export or erase one user's data."""


@user.command()
@click.argument("user_id")
@store_options
@tenant_option
@json_option
def export(store: "Store", tenant: str, user_id: str, as_json: bool) -> None:
    """Print all that is stored about USER_ID."""
    from anytimerec.cli.terminal import print_table
    from anytimerec.events.lines import UNDATED, UNIT, USER
    from anytimerec.store import buyers, histories, items, tenants

    check_exists(store)
    database = store.database
    with database.snapshot():
        shop = tenants.find(database, tenant)
        stored = histories.of_user(database, shop, check_id("user_id", user_id))
        bought = {item.number: item for item in items.among(database, shop.id, list(set(stored["item"].tolist())))}
        [cutoff_ms] = buyers.cutoffs_ms(database, shop, [USER + user_id])
    lines = [
        {
            "timestamp": None if time_ms == UNDATED else in_iso(time_ms),
            "type": "purchase" if quantity > 0 else "return",
            "item_id": bought[item].item_id,
            "title": bought[item].title,
            "quantity": abs(quantity) / UNIT,
            "order_key": f"{order:016x}",
        }
        for item, order, time_ms, quantity in stored[stored["time_ms"].argsort(kind="stable")].tolist()
    ]
    erased_up_to = in_iso(cutoff_ms) if cutoff_ms >= 0 else None
    if as_json:
        print_json({"tenant": shop.name, "user_id": user_id, "erased_up_to": erased_up_to, "lines": lines})
        return
    if lines:
        headers = ["Time", "Type", "Item", "Title", "Quantity", "Order key"]
        print_table(headers, ([value or "" for value in line.values()] for line in lines))
    else:
        click.echo("No order lines are stored for this user.")
    if erased_up_to:
        click.echo(f"The history up to {erased_up_to} was erased.")


@user.command()
@click.argument("user_id")
@click.option("--compact", is_flag=True, help="Then rewrite the database's files. Other writers wait meanwhile.")
@store_options
@tenant_option
@json_option
def erase(store: "Store", tenant: str, user_id: str, compact: bool, as_json: bool) -> None:
    """Remove USER_ID and their history for good. Later purchases start a new history."""
    from anytimerec.events.limits import InvalidInputError
    from anytimerec.server.recommender import Recommender
    from anytimerec.store import histories, tenants
    from anytimerec.v1.recommender_pb2 import RecordRequest

    check_exists(store)
    shop = tenants.find(store.database, tenant)
    lines = histories.of_user(store.database, shop, check_id("user_id", user_id))
    cutoff_ms = int(lines["time_ms"].max(initial=now_ms()))  # local times, read as UTC, can lie hours ahead
    request = RecordRequest(tenant=tenant)
    request.events.add(type="erase_user", user_id=user_id).timestamp.FromMilliseconds(cutoff_ms)
    with Recommender(store) as recommender:
        for rejection in recommender.record(request).rejected:
            raise InvalidInputError(rejection.reason)
    if compact:
        store.database.compact()
    if as_json:
        print_json({"tenant": shop.name, "erased_lines": len(lines), "erased_up_to": in_iso(cutoff_ms)})
    else:
        found = f"Order lines erased: {len(lines):,}." if len(lines) else "No order lines were stored for this id."
        click.echo(f"{found} Its events up to {in_iso(cutoff_ms)} will be ignored from now on.")
