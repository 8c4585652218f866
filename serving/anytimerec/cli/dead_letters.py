"""`anytimerec dead-letters`: see which records were set aside and why, and take them in once the cause is fixed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from anytimerec.cli.kafka import kafka_options
from anytimerec.cli.options import json_option, print_json, store_options

if TYPE_CHECKING:
    from anytimerec.ingest.settings import KafkaSettings
    from anytimerec.store.store import Store

SHOWN_VALUE_BYTES = 1_000


@click.group("dead-letters")
def dead_letters() -> None:
    """List or replay the Kafka records that could not be used."""


def _required(kafka: KafkaSettings | None) -> KafkaSettings:
    if kafka is None:
        raise click.UsageError("Give Kafka's address with --kafka.")
    return kafka


@dead_letters.command("list")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True, help="How many to show.")
@store_options
@kafka_options
@json_option
def list_letters(store: Store, kafka: KafkaSettings | None, limit: int, as_json: bool) -> None:
    """Show the oldest dead letters that are waiting, each with its reason."""
    import asyncio

    from anytimerec.cli.terminal import print_table
    from anytimerec.ingest.replay import waiting

    letters = asyncio.run(waiting(store.database, _required(kafka), limit))
    fields = "topic", "partition", "offset", "time_ms", "reason", "value"
    rows = [
        (record.topic, record.partition, record.offset, record.timestamp, reason, _text(record.value))
        for record, reason in letters
    ]
    if as_json:
        print_json({"dead_letters": [dict(zip(fields, row, strict=True)) for row in rows]})
    elif rows:
        print_table(fields, rows)
    else:
        click.echo("No dead letters are waiting.")


def _text(value: bytes | None) -> str | None:
    return None if value is None else value[:SHOWN_VALUE_BYTES].decode(errors="backslashreplace")


@dead_letters.command()
@store_options
@kafka_options
@json_option
def replay(store: Store, kafka: KafkaSettings | None, as_json: bool) -> None:
    """Try the waiting dead letters again, with their original times. It is safe to repeat."""
    import asyncio

    from anytimerec.ingest.replay import replay

    replayed = asyncio.run(replay(store.database, _required(kafka)))
    if as_json:
        print_json(replayed._asdict())
    else:
        click.echo(f"Accepted {replayed.accepted:,} records; {replayed.still_dead:,} are still dead letters.")
