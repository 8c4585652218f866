"""Trouble for an install on one machine, while it runs."""

import json
from urllib.error import HTTPError

import pytest

from tests.servers import SmallDisk
from tests.service import COMMAND, Service, command, eventually
from tests.shop import buy


def pairs(service):
    return service.call("get-status")["pairs"]


def similar(service, item_id):
    return [
        item["item_id"] for item in service.call("similar-items", item_id=item_id)["items"] if item["source"] == "model"
    ]


def test_a_full_disk_refuses_events_clearly_and_answers_queries_until_there_is_room(tmp_path):
    with (
        SmallDisk(size_mib=16) as disk,
        Service(tmp_path / "log", "--data-dir", disk.path, program=[*disk.enter, *COMMAND]) as service,
    ):
        service.call("record", events=[buy("ann", "A", "B")])
        eventually(lambda: similar(service, "A") == ["B"])
        disk.fill()
        many = [buy(f"user {n}", "C", "D") for n in range(5000)]
        with pytest.raises(HTTPError) as refusal:
            service.call("record", events=many)
        assert json.load(refusal.value)["code"] == "UNAVAILABLE"
        assert (pairs(service), similar(service, "A")) == (2, ["B"])

        disk.free()
        service.call("record", events=many)
        eventually(lambda: similar(service, "C") == ["D"])
        assert pairs(service) == 10_002


def test_after_a_restore_running_ingest_resumes_from_the_restored_offsets(tmp_path, kafka):
    topic, store = kafka.create_topic(partitions=2), ["--data-dir", tmp_path]
    options = ["--kafka", kafka.address, "--kafka-topic", topic, "--kafka-group", topic]
    with Service(tmp_path / "log", *store, *options) as service:
        kafka.publish(topic, [buy("ann", "A", "B")], "-p", "0")
        eventually(lambda: pairs(service) == 2)
        command("backup", tmp_path / "backup.zip", *store)

        service.call("record", events=[buy("not in Kafka", "X", "Y", "Z")])
        for partition in "01":
            kafka.publish(topic, [buy(f"later {partition}", "C", "D")], "-p", partition)
        eventually(lambda: pairs(service) == 9 and similar(service, "X"))

        command("restore", tmp_path / "backup.zip", "--replace", *store)
        eventually(lambda: pairs(service) == 6 and similar(service, "C") == ["D"], 60)
        assert (similar(service, "A"), similar(service, "X")) == (["B"], [])
