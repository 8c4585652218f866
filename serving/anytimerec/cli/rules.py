"""The options that say which items a list may hold."""

import functools
from typing import Any

import click

from anytimerec.cli.options import Command


def split_ids(_: click.Context, __: click.Parameter, lists: tuple[str, ...]) -> list[str] | None:
    """Read a repeatable A,B option. None means that it was not given."""
    return [item_id for ids in lists for item_id in ids.split(",") if item_id] if lists else None


def rule_options(command: Command) -> Command:
    """Pass the command `rules`, the `limit` and `filter` of a list request."""

    @click.option("-n", "--limit", type=click.IntRange(1, 2**31), default=10, show_default=True, help="Items to list.")
    @click.option("--category", metavar="NAME", multiple=True, help="Only items in this category. May be repeated.")
    @click.option("--min-price", type=float, help="Only items that cost at least this.")
    @click.option("--max-price", type=float, help="Only items that cost at most this.")
    @click.option("--exclude", metavar="A,B", multiple=True, callback=split_ids, help="Leave these items out.")
    @click.option("--only", metavar="A,B", multiple=True, callback=split_ids, help="Choose among these items.")
    @functools.wraps(command)
    def with_rules(
        limit: int,
        category: tuple[str, ...],
        min_price: float | None,
        max_price: float | None,
        exclude: list[str] | None,
        only: list[str] | None,
        **options: Any,
    ) -> Any:
        from anytimerec.client.messages import list_fields

        rules = list_fields(
            limit=limit,
            categories=category,
            min_price=min_price,
            max_price=max_price,
            exclude_item_ids=exclude or (),
            only_item_ids=only,
        )
        return command(rules={"limit": limit, "filter": rules["filter"]}, **options)

    return with_rules
