"""A real shop's orders through Kafka and the running service."""

import csv
import gzip
from collections import defaultdict

from anytimerec.evaluation.synthetic import generate
from anytimerec.store import offsets
from tests.ingest.running import counted, read_so_far
from tests.service import Service, command, command_json, eventually
from tests.shop import dataset

COLUMNS = "InvoiceNo", "CustomerID", "StockCode", "Quantity", "InvoiceDate"


def generated_orders(path):
    shop = generate(60_000, 2_000, 1_000)
    columns = shop.orders, shop.users + 1, shop.items, shop.quantities, shop.times_ms
    with gzip.open(path, "wt", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *zip(*(column.tolist() for column in columns), strict=True)])
    return path


def invoices(path):
    entries = defaultdict(list)
    with gzip.open(path, "rt") as file:
        rows = ([row[name] for name in COLUMNS] for row in csv.DictReader(file))
        dates = {}
        for invoice, customer, code, quantity, date in rows:
            entries[invoice, customer.removesuffix(".0")].append({"item_id": code, "quantity": float(quantity)})
            dates.setdefault(invoice, date)
    return [
        {"order_id": invoice, "user_id": customer, "timestamp": dates[invoice], "items": items}
        for (invoice, customer), items in entries.items()
    ]


def test_invoices_from_kcat_give_the_imports_pairs_after_kill_9_and_after_publishing_again(kafka, database, tmp_path):
    real = dataset("online-retail.csv.gz")
    path = real or generated_orders(tmp_path / "orders.csv.gz")
    command("import", path, "--data-dir", tmp_path / "imported")
    pairs = command_json("status", "--data-dir", tmp_path / "imported")["pairs"]
    assert int(pairs) == 265_220 if real else int(pairs) > 0

    events, topic = invoices(path), kafka.create_topic(partitions=3)
    most = len(events) * 3 // 4
    where = "--data-dir", tmp_path, "--kafka", kafka.address, "--kafka-topic", topic, "--kafka-group", topic
    with Service(tmp_path / "log", "--role", "ingest", "--role", "server", *where) as service:
        kafka.publish(topic, events[:most])
        eventually(lambda: read_so_far(database))
        service.role("ingest").kill()
        kafka.publish(topic, events[most:])
        eventually(lambda: read_so_far(database) == len(events))
        assert counted(database) == len(events)
        eventually(lambda: service.call("get-status")["pairs"] == pairs, 5)

        kafka.publish(topic, events)
        eventually(lambda: read_so_far(database) == 2 * len(events))
        assert command_json("status", "--data-dir", tmp_path)["pairs"] == pairs
        assert offsets.totals(database) == (0, 0, 0)
        assert len(service.call("recommend", user_id=events[0]["user_id"])["items"]) == 10
        assert "anytimerec_consumer_lag_records 0.0" in service.get("/metrics")
