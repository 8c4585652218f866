import asyncio
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from anytimerec.client.publisher import Publisher
from anytimerec.store import histories
from anytimerec.v1.events_pb2 import Event
from tests.ingest.running import Ingest, counted, settings_for
from tests.service import eventually
from tests.shop import buy, popularity


def publish(kafka, topic, *events):
    async def send():
        async with Publisher(kafka.address, topic) as publisher:
            await publisher.publish_many(events)

    asyncio.run(send())


def test_json_and_protobuf_events_reach_the_store(kafka, store, database, tenant):
    noon = datetime(2026, 1, 2, 12, tzinfo=UTC)
    topic = kafka.create_topic()
    publish(kafka, topic, buy("ann", "A", timestamp=noon), Event(user_id="ann", item_id="B", timestamp=noon))
    with Ingest(store, settings_for(kafka.address, topic)):
        eventually(lambda: counted(database) == 2)
    assert popularity(database, tenant) == {"A": 1, "B": 1}
    assert set(histories.of_user(database, tenant, "ann")["time_ms"]) == {noon.timestamp() * 1000}


def test_a_field_of_the_wrong_type_is_refused_before_anything_is_sent(kafka):
    topic = kafka.create_topic()
    with pytest.raises(ValueError, match="quantity"):
        publish(kafka, topic, buy("ann", "A"), {"user_id": "ann", "item_id": "A", "quantity": "two"})
    assert kafka.records(topic) == []


def test_importing_the_publisher_loads_neither_numba_nor_faust():
    code = "import sys, anytimerec.client.publisher; print({'numba', 'faust'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
