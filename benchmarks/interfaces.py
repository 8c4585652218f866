"""Every RPC, route and command, on SQLite and on PostgreSQL, on a small generated shop and on a large one."""

import argparse
import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.request import Request, urlopen

import grpc

from anytimerec.evaluation.synthetic import generate
from anytimerec.server.json_mapping import to_dict
from anytimerec.store.store import Store
from anytimerec.v1 import recommender_pb2 as pb
from anytimerec.v1.recommender_pb2_grpc import RecommenderStub
from benchmarks.building import Site
from benchmarks.harness import print_table, timed
from tests.servers import Postgres
from tests.service import Service, command

Timings = Iterator[tuple[str, float]]

SMALL_LINES = 20_000
REPEATS = 31
TENANT = "shop"
COMMANDS = {
    "status": "",
    "recommend": "--user {user}",
    "why-not": "i1 --user {user}",
    "model list": "",
    "usage": "",
    "user export": "{user}",
    "user erase": "{user}",
    "import": "docs/examples/orders.csv",
    "export": "{folder}/campaign.parquet",
}
SERVICE_COMMANDS = {
    "tenant list": "",
    "key list": "",
    "backup": "{folder}/timed.zip",
    "restore": "{folder}/timed.zip --replace",
}


def median_ms(call: Callable[[int], object], repeats: int = REPEATS) -> float:
    return 1000 * statistics.median(timed(lambda n=n: call(n), clock=time.perf_counter)[1] for n in range(repeats))


def requests(user: str, item: str, fresh: str, crowd: Sequence[str] = ()) -> dict[str, dict[str, object]]:
    return {
        "Recommend": {"user_id": user},
        "Recommend, explained": {"user_id": user, "explain": True},
        "Recommend, with repeats": {"user_id": user, "include_purchased": True},
        "Recommend, by price": {"item_ids": [item], "filter": {"max_price": 5}},
        "SimilarItems": {"item_id": item},
        "BoughtTogether": {"item_ids": [item]},
        "BuyAgain": {"user_id": user},
        "Bestsellers": {},
        "Bestsellers, trending": {"trending": True},
        "BatchRecommend": {"requests": [{"user_id": one} for one in crowd]},
        "GetStatus": {},
        "Record": {"events": [{"user_id": user, "item_id": item, "order_id": fresh}]},
        "UpdateItems": {"items": [{"item_id": item, "title": fresh, "price": 4}]},
    }


def serving(service: Service, users: list[str], items: list[str]) -> Timings:
    stub, serial = RecommenderStub(grpc.insecure_channel(f"127.0.0.1:{service.grpc_port}")), itertools.count()

    def message(label: str, n: int):
        fields = requests(users[n], items[n], f"o{next(serial)}", users[:100])[label]
        return getattr(pb, label.partition(",")[0] + "Request")(tenant=TENANT, **fields)

    def post(path: str, **body: object) -> bytes:
        with urlopen(Request(f"http://127.0.0.1:{service.http_port}{path}", json.dumps(body).encode())) as reply:
            return reply.read()

    yield "First query, which loads the shop", median_ms(lambda n: stub.Recommend(message("Recommend", n)), 1)
    for label in requests("", "", ""):
        rpc = label.partition(",")[0]
        route = "".join(f"-{letter.lower()}" if letter.isupper() else letter for letter in rpc)[1:]
        messages = [message(label, n) for n in range(REPEATS)]
        yield f"gRPC {label}", median_ms(lambda n: getattr(stub, rpc)(messages[n]))  # noqa: B023
        if label == rpc:
            bodies = [to_dict(message(label, n)) for n in range(REPEATS)]
            yield f"HTTP {label}", median_ms(lambda n: post(f"/v1/{route}", **bodies[n]))  # noqa: B023
    for path in "/v1/list-tenants", "/dashboard/tenants":
        yield f"`{path}`", median_ms(lambda _, path=path: post(path), 5)
    yield "`/dashboard/tenant`", median_ms(lambda _: post("/dashboard/tenant", tenant=TENANT), 5)
    yield "`/dashboard/search`", median_ms(lambda _: post("/dashboard/search", tenant=TENANT, text="no such"), 1)
    for path in "/", "/metrics", "/readyz", "/openapi.json":
        yield f"`{path}`", median_ms(lambda _, path=path: service.get(path), 5)


def measure(folder: Path, database: str, users: list[str], items: list[str]) -> Timings:
    stored = "--data-dir", folder, "--database", database
    with Service(folder / "log", "--role", "server", *stored) as service:
        yield from serving(service, users, items)
    yield "`anytimerec --help`", median_ms(lambda _: command("--help"), 5)
    for name, rest in (COMMANDS | SERVICE_COMMANDS).items():
        rest = f"{rest} --tenant {TENANT}" if name in COMMANDS else rest
        arguments = *name.split(), *rest.format(user=users[0], folder=folder).split(), *stored
        yield f"`anytimerec {name}`", median_ms(lambda _, arguments=arguments: command(*arguments), 1)


def on_both_databases(lines: int) -> Iterator[dict[str, float]]:
    shop = generate(lines, lines // 10, lines // 50)
    sample = shop[:: lines // 100]
    users, items = [f"u{user}" for user in sample.users], [f"i{item}" for item in sample.items]
    with tempfile.TemporaryDirectory() as name, Postgres(folder := Path(name)) as postgres:
        sqlite, saved = str(folder / "anytimerec.db"), folder / "backup.zip"
        Site(Store(sqlite, str(folder / "models"))).tenant(TENANT, shop)
        command("build", "--data-dir", folder, "--tenant", TENANT, "--cpu-seconds", 30)
        command("backup", "--data-dir", folder, saved)
        command("restore", "--data-dir", folder / "copy", "--database", postgres.url(), saved)
        yield dict(measure(folder, sqlite, users, items))
        yield dict(measure(folder / "copy", postgres.url(), users, items))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000_000, help="of the large shop")
    sizes = SMALL_LINES, parser.parse_args().lines
    columns = [column for lines in sizes for column in on_both_databases(lines)]
    header = ["Call", *(f"{lines:,} lines, {engine}" for lines in sizes for engine in ("SQLite", "PostgreSQL"))]
    rows = ([name, *(f"{float(f'{column[name]:.2g}'):,g}" for column in columns)] for name in columns[0])
    print_table("Every interface: median milliseconds, as the caller sees them", header, rows)
