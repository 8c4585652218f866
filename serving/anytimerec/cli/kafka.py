"""The settings that say where Kafka is, and what to read from it."""

import functools
import json
from pathlib import Path
from typing import Any

import click

from anytimerec.cli.options import Command, setting

_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
_MECHANISM = click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], case_sensitive=False)


def _tables(value: str | list[object]) -> object:
    """The TOML file gives tables. An option or a variable gives the same in JSON."""
    return json.loads(value) if isinstance(value, str) else value


def kafka_options(command: Command) -> Command:
    """Pass the command `kafka`: its `KafkaSettings`, or None without --kafka."""

    @setting("--kafka", metavar="HOST:PORT", help="Kafka's address, or several with commas between them.")
    @setting("--kafka-topic", metavar="NAME", help="The topic of events.  [default: purchases, unless topics is set]")
    @setting("--topics", type=_tables, metavar="JSON", help="Topics with a tenant or a field mapping: [[topics]].")
    @setting("--kafka-group", metavar="NAME", default="anytimerec", help="The consumer group.")
    @setting("--kafka-partitions", type=click.IntRange(1), default=6, help="For a topic that has to be created.")
    @setting("--kafka-tls", is_flag=True, help="Connect with TLS. A CA file or a certificate implies it.")
    @setting("--kafka-ca-file", type=_FILE, help="Trust these authorities, in place of the system's.")
    @setting("--kafka-cert-file", type=_FILE, help="A client certificate.")
    @setting("--kafka-key-file", type=_FILE, help="The key of the client certificate.")
    @setting("--kafka-sasl-mechanism", type=_MECHANISM, help="Sign in with SASL.")
    @setting("--kafka-username", help="The SASL user.")
    @setting("--kafka-password", help="Prefer the variable or the file: other users can see a command line.")
    @functools.wraps(command)
    def with_kafka(kafka: str | None, kafka_topic: str | None, topics: Any, **options: Any) -> Any:
        own = {name.removeprefix("kafka_"): options.pop(name) for name in list(options) if name.startswith("kafka_")}
        if not kafka:
            return command(kafka=None, **options)
        from anytimerec.ingest.settings import KafkaSettings, read_topics

        tables = list(topics) if isinstance(topics, list) else [topics] if topics else []
        if kafka_topic or not tables:
            tables.append({"name": kafka_topic or "purchases"})
        return command(kafka=KafkaSettings(kafka, read_topics(tables), **own), **options)

    return with_kafka
