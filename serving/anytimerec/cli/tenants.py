"""The `tenant` commands: create, inspect, configure and delete shops, whether or not the service is running."""

import functools
from typing import TYPE_CHECKING, Any

import click

from anytimerec.cli.options import Command, json_option, print_json, split_assignments, store_options

if TYPE_CHECKING:
    from anytimerec.store.store import Store
    from anytimerec.store.tenants import Plan, Tenant

_LIMITS = "price_per_cpu_hour", "requests_per_second", "max_rows"


def _plan_options(command: Command) -> Command:
    """Pass the command `fields`, the parts of a plan that were given, and `settings`, the text of each --set."""

    @click.option("--cpu-seconds", type=float, help="The budget for each period. A new tenant has 300.")
    @click.option("--fee", type=float, help="The budget for each period in money, at --price-per-cpu-hour.")
    @click.option("--per", type=click.Choice(["minute", "hour", "day", "month"]), help="The period; at first, hour.")
    @click.option("--price-per-cpu-hour", metavar="PRICE|none", help="What the usage report charges.")
    @click.option("--method", help="How to recommend. A new tenant has auto.")
    @click.option(
        "--set",
        "settings",
        callback=split_assignments,
        metavar="NAME=VALUE",
        multiple=True,
        help="A setting. NAME= resets it.",
    )
    @click.option("--requests-per-second", metavar="N|none", help="The limit on the request rate.")
    @click.option("--max-rows", metavar="N|none", help="The limit on stored order lines plus items.")
    @functools.wraps(command)
    def with_plan(**options: Any) -> Any:
        given = {name: options.pop(name) for name in ("cpu_seconds", "fee", "per", "method", *_LIMITS)}
        fields = {name: value for name, value in given.items() if value is not None}
        for name in fields.keys() & _LIMITS:
            fields[name] = _number_or_none(name, fields[name])
        return command(fields=fields, **options)

    return with_plan


def _number_or_none(name: str, text: str) -> float | None:
    try:
        return None if text == "none" else int(text) if name == "max_rows" else float(text)
    except ValueError:
        raise click.BadParameter("write a number, or none", param_hint="--" + name.replace("_", "-")) from None


def _assigned(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value != ""}


@click.group()
def tenant() -> None:
    """Create, configure and delete shops."""


@tenant.command()
@click.argument("name")
@_plan_options
@store_options
@json_option
def create(store: "Store", name: str, fields: dict[str, Any], settings: dict[str, str], as_json: bool) -> None:
    """Create the shop NAME. A running service takes its events at once."""
    from anytimerec.store import tenants

    _show(store, tenants.create(store.database, name, **fields, settings=_assigned(settings)), as_json)


@tenant.command("set")
@click.argument("name")
@_plan_options
@store_options
@json_option
def configure(store: "Store", name: str, fields: dict[str, Any], settings: dict[str, str], as_json: bool) -> None:
    """Change the plan of NAME. What is not given stays, except that a new method starts from its own settings."""
    from anytimerec.store import tenants

    if not fields and not settings:
        raise click.UsageError("give at least one option to change")
    database = store.database
    with database.transaction():
        shop = tenants.lock(database, tenants.find(database, name).id)
        kept = shop.plan.settings if fields.get("method") in (None, shop.plan.method) else {}
        shop = tenants.configure(database, shop.id, **fields, settings=_assigned(kept | settings))
    _show(store, shop, as_json)


@tenant.command()
@click.argument("name")
@store_options
@json_option
def show(store: "Store", name: str, as_json: bool) -> None:
    """Show the plan and the state of NAME."""
    from anytimerec.store import tenants

    _show(store, tenants.find(store.database, name), as_json)


@tenant.command("list")
@store_options
@json_option
def list_tenants(store: "Store", as_json: bool) -> None:
    """List every shop, with its budget and what it has spent in the current period."""
    from anytimerec.cli.terminal import print_table
    from anytimerec.store import status, tenants
    from anytimerec.store.clock import now_ms

    shops = tenants.every(store.database)
    overviews = status.overviews(store.database, shops, now_ms())
    if as_json:
        print_json({"tenants": overviews})
        return
    plans = {shop.name: shop.plan for shop in shops}
    facts = [_facts(plans[overview["name"]], overview) for overview in overviews]
    columns = ["Tenant", "Method", "Budget", "Spent", "Rows", "Model", "Build"]
    print_table(columns, ([row[column] for column in columns] for row in facts))


@tenant.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@store_options
@json_option
def delete(store: "Store", name: str, yes: bool, as_json: bool) -> None:
    """Delete NAME for good, with its data, models and usage. Its keys stop working."""
    from anytimerec.store import tenants, versions

    shop = tenants.find(store.database, name)
    if not yes:
        question = f"Delete {shop.name}, with its {shop.lines:,} order lines, its models and its usage?"
        click.confirm(question, abort=True, err=True)
    versions.delete_tenant(store, shop.id)
    if as_json:
        print_json({"deleted": shop.name})
    else:
        click.echo(f"Deleted {shop.name}.")


def _show(store: "Store", shop: "Tenant", as_json: bool) -> None:
    from anytimerec.cli.terminal import print_table
    from anytimerec.store import status
    from anytimerec.store.clock import now_ms

    overview = status.overview(store.database, shop, now_ms())
    if as_json:
        print_json(overview)
    else:
        print_table(["", ""], _facts(shop.plan, overview).items())


def _facts(plan: "Plan", overview: dict[str, Any]) -> dict[str, str]:
    fee = "" if plan.fee is None else f" (a fee of {plan.fee:,.10g})"
    return {
        "Tenant": overview["name"],
        "Method": " ".join([plan.method, *(f"{name}={value}" for name, value in plan.settings.items())]),
        "Budget": f"{plan.cpu_seconds:,.10g} CPU-s per {plan.per}{fee}",
        "Spent": f"{overview['spent_cpu_seconds']:,.2f} CPU-s",
        "Price": "none" if plan.price_per_cpu_hour is None else f"{plan.price_per_cpu_hour:,.10g} per CPU-hour",
        "Requests": "no limit" if plan.requests_per_second is None else f"{plan.requests_per_second:,.10g} a second",
        "Rows": f"{overview['lines'] + overview['items']:,}"
        + ("" if plan.max_rows is None else f" of {plan.max_rows:,}"),
        "Model": f"version {overview['model_version']}" if overview["model_version"] else "none yet",
        "Build": overview["state"],
    }
