"""The `key` commands. They make the same calls as the Admin service."""

from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option

if TYPE_CHECKING:
    from anytimerec.store.store import Store


@click.group()
def key() -> None:
    """Create, list and revoke API keys."""


@key.command()
@store_options
@tenant_option
@click.option("--scope", type=click.Choice(["read", "write", "admin"]), help="Each includes those before it.")
@click.option("--operator", is_flag=True, help="A key that administers every tenant and reads the metrics.")
@json_option
def create(store: "Store", tenant: str, scope: str | None, operator: bool, as_json: bool) -> None:
    """Make a key, and show it this once. From the first key on, every call to the service needs one."""
    from anytimerec.server.admin import Admin
    from anytimerec.server.json_mapping import to_dict
    from anytimerec.v1.admin_pb2 import CreateKeyRequest

    names_tenant = click.get_current_context().get_parameter_source("tenant") is ParameterSource.COMMANDLINE
    if (names_tenant or scope) if operator else not scope:
        raise click.UsageError("give either --tenant and --scope, or --operator")
    made = Admin(store).create_key(CreateKeyRequest(tenant=tenant if scope else "", scope=scope or "operator"))
    if as_json:
        print_json(to_dict(made))
    else:
        click.echo(made.key)
        reach = f" on the tenant {made.tenant}" if made.tenant else ""
        click.echo(f"The key {made.id} has the scope {made.scope}{reach}. It cannot be shown again.", err=True)


@key.command("list")
@store_options
@click.option("--tenant", default="", help="Only this shop's keys.")
@json_option
def list_keys(store: "Store", tenant: str, as_json: bool) -> None:
    """List keys, without their secrets."""
    from anytimerec.cli.terminal import print_table
    from anytimerec.server.admin import Admin
    from anytimerec.server.json_mapping import to_dict
    from anytimerec.v1.admin_pb2 import ListKeysRequest

    listed = to_dict(Admin(store).list_keys(ListKeysRequest(tenant=tenant)))
    if as_json:
        print_json(listed)
    else:
        columns = "id", "tenant", "scope", "created", "revoked"
        rows = [[entry.get(column, "") for column in columns] for entry in listed["keys"]]
        print_table([column.capitalize() for column in columns], rows)


@key.command()
@click.argument("key_id", metavar="ID")
@store_options
@json_option
def revoke(store: "Store", key_id: str, as_json: bool) -> None:
    """End a key, given its id or the key itself. Running servers refuse it within a second."""
    from anytimerec.server.admin import Admin
    from anytimerec.server.json_mapping import to_dict
    from anytimerec.v1.admin_pb2 import RevokeKeyRequest

    revoked = Admin(store).revoke_key(RevokeKeyRequest(id=key_id))
    if as_json:
        print_json(to_dict(revoked))
    else:
        click.echo(f"The key {revoked.id} is revoked.")
