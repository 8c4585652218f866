"""Publish events to Kafka from asyncio code."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec
from aiokafka import AIOKafkaProducer

from anytimerec.events.event import from_json, from_message
from anytimerec.v1.events_pb2 import Event

_PROTOBUF = [("content-type", b"application/x-protobuf")]


class Publisher:
    """Use it as `async with Publisher("localhost:9092") as publisher: await publisher.publish({...})`.

    `options` go to `AIOKafkaProducer`: `security_protocol`, `ssl_context`, `sasl_mechanism` and so on.
    """

    def __init__(self, address: str, topic: str = "purchases", **options: Any) -> None:
        self._topic = topic
        self._options = {"bootstrap_servers": address, "enable_idempotence": True, "linger_ms": 5} | options

    async def __aenter__(self) -> Self:
        self._producer = AIOKafkaProducer(**self._options)
        try:
            await self._producer.start()
        except BaseException:
            await self._producer.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._producer.stop()

    async def publish(self, event: Mapping[str, Any] | Event) -> None:
        """Return once Kafka has the event. A mapping travels as JSON, and may hold a `datetime`."""
        await self.publish_many([event])

    async def publish_many(self, events: Iterable[Mapping[str, Any] | Event]) -> None:
        """Return once Kafka has all the events. If a field has the wrong type, raise `ValueError` and send none."""
        records = [_record(event) for event in events]
        await asyncio.gather(*[await self._producer.send(self._topic, **record) for record in records])


def _record(event: Mapping[str, Any] | Event) -> dict[str, Any]:
    if isinstance(event, Event):
        value, headers, checked = event.SerializeToString(), _PROTOBUF, from_message(event)
    else:
        value, headers = msgspec.json.encode(dict(event)), []
        checked = from_json(value)
    # Nothing depends on the key. It keeps a buyer's events together, which makes them cheaper to store.
    buyer = checked.user_id or checked.order_id
    return {"value": value, "headers": headers, "key": str(buyer).encode() if buyer else None}
