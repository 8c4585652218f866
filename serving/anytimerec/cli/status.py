"""The `status` command."""

from typing import TYPE_CHECKING

import click

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option

if TYPE_CHECKING:
    from anytimerec.store.store import Store


@click.command()
@store_options
@tenant_option
@json_option
def status(store: "Store", tenant: str, as_json: bool) -> None:
    """Show a shop's counters, model and budget."""
    from anytimerec.cli.terminal import print_table
    from anytimerec.server.json_mapping import to_dict
    from anytimerec.store import status as stored
    from anytimerec.store import tenants
    from anytimerec.store.clock import now_ms

    reply = stored.status(store.database, tenants.find(store.database, tenant), now_ms())
    if as_json:
        print_json(to_dict(reply))
        return
    budget, build = reply.budget, reply.build
    granted = f", {budget.granted_cpu_seconds:,.2f} of them from grants" if budget.granted_cpu_seconds else ""
    rows = {
        "Tenant": reply.tenant,
        "Users": f"{reply.users:,}",
        "Items": f"{reply.items:,}",
        "Pairs": f"{reply.pairs:,}",
        "Method": reply.method,
        "Model version": reply.model_version or "none yet",
        "Budget": f"{budget.cpu_seconds:,g} CPU-seconds per {budget.per}, {budget.remaining_cpu_seconds:,.2f} left",
        "Spent": f"{budget.spent_cpu_seconds:,.2f} CPU-seconds this {budget.per}{granted}",
        "Build": build.state,
        "Pending items": ", ".join(f"{stage} {n:,}" for stage, n in sorted(build.pending_items.items()) if n),
        "Error": build.error,
    }
    print_table(["", ""], [row for row in rows.items() if row[1]])
