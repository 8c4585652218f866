"""The `model` commands: list versions, pin one, roll back."""

from typing import TYPE_CHECKING, Any

import click

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option
from anytimerec.store.clock import in_iso

if TYPE_CHECKING:
    from anytimerec.store.store import Store


@click.group()
def model() -> None:
    """List model versions, and choose which one is served."""


@model.command("list")
@store_options
@tenant_option
@json_option
def list_versions(store: "Store", tenant: str, as_json: bool) -> None:
    """List the kept versions, newest first."""
    from anytimerec.cli.terminal import print_table
    from anytimerec.store import tenants, versions

    shop = tenants.find(store.database, tenant)
    listed: list[dict[str, Any]] = [
        {
            "version": version.version,
            "created": in_iso(version.created_ms // 1000 * 1000),
            "serving": version.version == shop.model_version,
            "pinned": version.version == shop.pinned_version,
            "cpu_seconds": version.cpu_us / 1e6,
            **version.summary,
        }
        for version in versions.every(store.database, shop.id)
    ]
    if as_json:
        print_json({"versions": listed})
    else:
        print_table(["Version", "Created", "Method", "Lines", "CPU-s", "NDCG@10", "Bestsellers", ""], map(_row, listed))


def _row(entry: dict[str, Any]) -> list[object]:
    quality = [f"{entry[name]:.4f}" if name in entry else "" for name in ("ndcg", "bestsellers_ndcg")]
    state = "pinned" if entry["pinned"] else "serving" if entry["serving"] else ""
    return [
        entry["version"],
        entry["created"],
        entry["method"],
        entry["lines"],
        f"{entry['cpu_seconds']:.2f}",
        *quality,
        state,
    ]


@model.command()
@store_options
@tenant_option
@click.argument("version", type=click.IntRange(1, 2**32))
@json_option
def pin(store: "Store", tenant: str, version: int, as_json: bool) -> None:
    """Serve VERSION until `model unpin`. Building goes on meanwhile."""
    _serve(store, tenant, version, as_json)


@model.command()
@store_options
@tenant_option
@json_option
def unpin(store: "Store", tenant: str, as_json: bool) -> None:
    """Serve the latest version again."""
    _serve(store, tenant, None, as_json)


@model.command()
@store_options
@tenant_option
@json_option
def rollback(store: "Store", tenant: str, as_json: bool) -> None:
    """Pin the kept version before the one being served."""
    from anytimerec.store import tenants, versions

    shop = tenants.find(store.database, tenant)
    older = [kept.version for kept in versions.every(store.database, shop.id) if kept.version < shop.model_version]
    if not older:
        raise click.ClickException("there is no earlier version to roll back to")
    _serve(store, tenant, older[0], as_json)


def _serve(store: "Store", tenant: str, version: int | None, as_json: bool) -> None:
    from anytimerec.store import tenants, versions

    versions.pin(store.database, tenants.find(store.database, tenant).id, version)
    serving = tenants.find(store.database, tenant).model_version
    if as_json:
        print_json({"model_version": serving, "pinned": version is not None})
    else:
        click.echo(f"Serving version {serving}" + (", until `anytimerec model unpin`." if version else ", the latest."))
