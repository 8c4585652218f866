"""The `usage` command."""

import csv
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from anytimerec.cli.options import json_option, print_json, setting, store_options
from anytimerec.store.clock import in_iso

if TYPE_CHECKING:
    from anytimerec.store.clock import Per
    from anytimerec.store.store import Store
    from anytimerec.store.traffic import Name
    from anytimerec.store.usage import Usage

_WHOLE_HOUR = click.DateTime(["%Y-%m", "%Y-%m-%d", "%Y-%m-%dT%H"])
_COUNTS: tuple["Name", ...] = "events", "rejected_events", "requests"
_COST_PLACES = 8  # a small shop's hour can cost a ten-thousandth of a cent


@click.command()
@store_options
@setting("--tenant", help="Report one shop, and not all of them.")
@click.option("--from", "start", type=_WHOLE_HOUR, metavar="TIME", help="2027-01, 2027-01-31 or 2027-01-31T09, in UTC.")
@click.option("--until", "end", type=_WHOLE_HOUR, metavar="TIME", help="The first moment that is left out.")
@click.option("--by", type=click.Choice(["hour", "day", "month"]), default="month", show_default=True)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
def usage(
    store: "Store",
    tenant: str | None,
    start: datetime | None,
    end: datetime | None,
    by: "Per",
    as_csv: bool,
    as_json: bool,
) -> None:
    """Report each shop's CPU by stage, its cost, events and requests. By default, for this month."""
    from anytimerec.store import tenants
    from anytimerec.store.clock import now_ms, period
    from anytimerec.store.usage import by_period

    if as_csv and as_json:
        raise click.UsageError("choose --csv or --json")
    end_ms = _ms(end) if end else period("month", now_ms())[1]
    start_ms = _ms(start) if start else period("month", max(end_ms - 1, 0))[0]
    if start_ms >= end_ms:
        raise click.UsageError("--from must come before --until, which by default is the end of this month")
    shops = [tenants.find(store.database, tenant)] if tenant else tenants.every(store.database)
    entries = [
        _entry(shop.name, used) for shop in shops for used in by_period(store.database, shop, start_ms, end_ms, by)
    ]
    if as_json:
        print_json({"from": in_iso(start_ms), "until": in_iso(end_ms), "usage": entries})
    elif as_csv:
        _print_csv(entries)
    elif entries:
        _print_table(entries, by)
    else:
        click.echo(f"Nothing was used from {in_iso(start_ms)} until {in_iso(end_ms)}.")


def _ms(moment: datetime) -> int:
    return int(moment.replace(tzinfo=UTC).timestamp()) * 1000


def _entry(tenant: str, used: "Usage") -> dict[str, Any]:
    return {
        "tenant": tenant,
        "from": in_iso(used.start_ms),
        "until": in_iso(used.end_ms),
        "cpu_seconds": used.cpu_us / 1e6,
        "granted_cpu_seconds": used.granted_us / 1e6,
        "forfeited_cpu_seconds": used.forfeited_us / 1e6,
        "cost": round(used.cost, _COST_PLACES),
        "forfeited_cost": round(used.forfeited_cost, _COST_PLACES),
        **{name: used.counts[name] for name in _COUNTS},
        "stages": {stage: cpu_us / 1e6 for stage, cpu_us in sorted(used.stages_us.items())},
    }


def _print_csv(entries: list[dict[str, Any]]) -> None:
    """The stages come last, so that every other column keeps its place from one report to the next."""
    stages = sorted({stage for entry in entries for stage in entry["stages"]})
    writer = csv.writer(sys.stdout, lineterminator="\n")
    seconds, costs = ["cpu_seconds", "granted_cpu_seconds", "forfeited_cpu_seconds"], ["cost", "forfeited_cost"]
    writer.writerow(["tenant", "from", "until", *seconds, *costs, *_COUNTS, *(f"{s}_cpu_seconds" for s in stages)])
    for entry in entries:
        writer.writerow(
            [entry["tenant"], entry["from"], entry["until"]]
            + [f"{entry[name]:.6f}" for name in seconds]
            + [f"{entry[name]:.{_COST_PLACES}f}" for name in costs]
            + [entry[name] for name in _COUNTS]
            + [f"{entry['stages'].get(stage, 0):.6f}" for stage in stages]
        )


def _print_table(entries: list[dict[str, Any]], by: "Per") -> None:
    from anytimerec.cli.terminal import print_table

    characters = len({"month": "2027-01", "day": "2027-01-31", "hour": "2027-01-31T09"}[by])
    print_table(
        ["Tenant", by.title(), "CPU-s", "Cost", "Events", "Requests", "Forfeited", "CPU-s by stage"],
        (
            [
                entry["tenant"],
                entry["from"][:characters],
                f"{entry['cpu_seconds']:,.3f}",
                f"{entry['cost']:,.4f}",
                f"{entry['events']:,}",
                f"{entry['requests']:,}",
                f"{entry['forfeited_cpu_seconds']:,.3f}",
                ", ".join(f"{stage} {cpu_s:,.3f}" for stage, cpu_s in entry["stages"].items()),
            ]
            for entry in entries
        ),
    )
