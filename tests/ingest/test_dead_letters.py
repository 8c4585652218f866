import asyncio
import json
import subprocess

from aiokafka import AIOKafkaProducer
from click.testing import CliRunner

from anytimerec.cli.main import main
from anytimerec.events.limits import MAX_MESSAGE_BYTES
from anytimerec.store import histories, offsets, tenants
from tests.ingest.running import Ingest, counted, read_so_far, settings_for
from tests.service import eventually
from tests.shop import buy, popularity


def produce(kafka, topic, value, **fields):
    async def send():
        async with AIOKafkaProducer(bootstrap_servers=kafka.address, max_request_size=2**26) as producer:
            await producer.send_and_wait(topic, value, **fields)

    asyncio.run(send())


def reason(letter):
    return dict(letter.headers)["dead-letter-reason"].decode()


def test_bad_records_go_out_unchanged_with_their_reason_and_good_ones_stay(kafka, store, database, tenant):
    bad = {
        b"\xff\xfe private": "not a JSON event",
        b'{"user_id": "private"}': "needs an item_id",
        b'{"user_id": "private", "item_id": "A", "tenant": "nobody"}': "there is no tenant 'nobody'",
        b'{"user_id": "private", "item_id": "A", "timestamp": "noon"}': "RFC 3339",
        b'{"user_id": "private", "item_id": "%b"}' % (b"x" * 257): "limit of 256",
    }
    topic = kafka.create_topic()
    kafka.publish(topic, [buy("ann", "A"), *bad, buy("bob", "A")], "-k", "key", "-H", "trace=7")
    with Ingest(store, settings_for(kafka.address, topic)) as ingest:
        eventually(lambda: read_so_far(database) == 7)

    letters = kafka.records(f"{topic}.dead-letters")
    assert [(one.key, one.value, one.headers[0]) for one in letters] == [(b"key", one, ("trace", b"7")) for one in bad]
    assert all(bad[letter.value] in reason(letter) for letter in letters)
    assert popularity(database, tenant) == {"A": 2}
    assert (counted(database, "rejected_events"), offsets.totals(database).dead_letters) == (4, 5)
    assert "private" not in ingest.log


def test_null_empty_and_oversized_records_are_dead_letters(kafka, store, database):
    topic = kafka.create_topic(max_message_bytes=2**26)
    huge = json.dumps(buy("ann", "A", padding="x" * MAX_MESSAGE_BYTES)).encode()
    kafka.publish(topic, [b":"], "-K", ":", "-Z")
    produce(kafka, topic, b"")
    produce(kafka, topic, huge)
    with Ingest(store, settings_for(kafka.address, topic)):
        eventually(lambda: read_so_far(database) == 3)
    letters = kafka.records(f"{topic}.dead-letters")
    assert [letter.value for letter in letters] == [None, b"", huge]
    assert "no value" in reason(letters[0])
    assert "over the limit of 16,777,216" in reason(letters[2])


def test_a_letter_too_large_for_an_existing_topic_leaves_a_pointer(kafka, store, database):
    topic = kafka.create_topic()
    kafka.create_topic(f"{topic}.dead-letters", max_message_bytes=1000)
    incompressible = str(7**4000).encode()
    kafka.publish(topic, [b"small", incompressible, b"tiny", buy("ann", "A")])
    with Ingest(store, settings_for(kafka.address, topic)):
        eventually(lambda: counted(database) == 1)
    letters = kafka.records(f"{topic}.dead-letters")
    assert [letter.value for letter in letters] == [b"small", None, b"tiny"]
    assert "too large" in reason(letters[1])
    assert dict(letters[1].headers)["dead-letter-offset"] == b"1"


def test_a_header_name_that_is_not_utf_8_does_not_stop_the_partition(kafka, store, database):
    topic = kafka.create_topic()
    for value in b'{"user_id": "ann", "item_id": "A"}', b"bad":
        command = ["kcat", "-P", "-b", kafka.address, "-t", topic, "-z", "zstd", "-H", b"\xff=1"]
        subprocess.run(command, input=value, check=True)
    kafka.publish(topic, [buy("bob", "A")])
    with Ingest(store, settings_for(kafka.address, topic)):
        eventually(lambda: counted(database) == 2, 20)
    assert [letter.value for letter in kafka.records(f"{topic}.dead-letters")] == [b"bad"]


def test_replay_takes_in_what_is_now_valid_at_its_original_time_and_only_once(kafka, store, database, tmp_path):
    def command(name):
        where = ["--data-dir", str(tmp_path), "--kafka", kafka.address, "--kafka-topic", topic]
        result = CliRunner().invoke(main, ["dead-letters", name, *where, "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    topic = kafka.create_topic(retention_ms=-1)
    assert command("list") == {"dead_letters": []}
    produce(kafka, topic, json.dumps(buy("ann", "A", tenant="acme")).encode(), timestamp_ms=1_700_000_000_123)
    kafka.publish(topic, [b"never"])
    with Ingest(store, settings_for(kafka.address, topic)):
        eventually(lambda: read_so_far(database) == 2)
    listed = command("list")["dead_letters"]
    assert [(one["offset"], one["reason"][:18]) for one in listed] == [
        (0, "there is no tenant"),
        (1, "not a JSON event: "),
    ]

    assert command("replay") == {"accepted": 0, "still_dead": 2}
    acme = tenants.create(database, "acme")
    assert command("replay") == {"accepted": 1, "still_dead": 1}
    assert command("replay") == {"accepted": 0, "still_dead": 1}
    assert histories.of_user(database, acme, "ann")["time_ms"].tolist() == [1_700_000_000_123]
    assert (counted(database, tenant="acme"), counted(database, "rejected_events")) == (1, 1)
    assert command("list")["dead_letters"] == listed[1:]
    assert offsets.totals(database) == (0, 0, 1)
