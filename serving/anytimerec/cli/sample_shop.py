"""The demo's generated shop, and the customers who keep it busy."""

import itertools
import threading
from contextlib import suppress

import click
import grpc
import numpy as np

from anytimerec.evaluation.synthetic import generate
from anytimerec.server.settings import ServerSettings
from anytimerec.store import items, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.recording import record
from anytimerec.store.store import Store
from anytimerec.v1 import recommender_pb2 as pb
from anytimerec.v1.events_pb2 import Event, EventItem
from anytimerec.v1.recommender_pb2_grpc import RecommenderStub

_AISLES = {
    "Tea": "teapot, teacup, saucer, tea caddy, strainer, milk jug, sugar bowl, tea cosy",
    "Garden": "watering can, trowel, plant pot, seed tray, pruning shears, bird feeder, kneeler, twine",
    "Baking": "cake tin, rolling pin, mixing bowl, whisk, cookie cutter, cooling rack, piping bag, apron",
    "Desk": "notebook, fountain pen, pencil case, desk lamp, ink bottle, ruler, diary, letter tray",
    "Camping": "tent, sleeping bag, lantern, camp stove, flask, backpack, compass, folding stool",
    "Bath": "bath towel, soap dish, bath mat, bathrobe, sponge, mirror, laundry basket, toothbrush cup",
    "Party": "bunting, balloons, paper plates, candles, party hats, gift wrap, napkins, confetti",
    "Cycling": "helmet, bike light, bell, pump, pannier, water bottle, bike lock, repair kit",
}
_COLOURS = ["Red", "Blue", "Green", "White", "Yellow"]
_CATALOGUE = [  # the generator puts item n in cluster n % clusters
    (f"{colour} {names.split(', ')[n]}", aisle)
    for colour in _COLOURS
    for n in range(8)
    for aisle, names in _AISLES.items()
]
_PAST_LINES, _FUTURE_LINES, _USERS = 40_000, 20_000, 3_000
_ORDERS_PER_SECOND, _ORDERS_PER_REPORT = 2, 10


class SampleShop:
    def __init__(self, store: Store) -> None:
        shop = generate(_PAST_LINES + _FUTURE_LINES, _USERS, len(_CATALOGUE), clusters=len(_AISLES))
        past, self._future = shop[:_PAST_LINES], shop[_PAST_LINES:]
        past.times_ms[:] += now_ms() - past.times_ms[-1]
        tenant = tenants.find(store.database, tenants.DEFAULT)
        record(store.database, tenant.id, past.changes())
        catalogue = [items.ItemUpdate(f"i{n}", title, [aisle]) for n, (title, aisle) in enumerate(_CATALOGUE)]
        items.update(store.database, tenant.id, catalogue)

    def trade(self, server: ServerSettings, stop: threading.Event) -> None:
        """Once there is a model, place orders over gRPC for ever, and now and then show what a buyer is offered."""
        host = f"[{server.host}]" if ":" in server.host else server.host
        channel = grpc.insecure_channel(f"{host}:{server.grpc_port}", [("grpc.max_reconnect_backoff_ms", 500)])
        service, shown = RecommenderStub(channel), itertools.count()
        for n in itertools.count():
            if stop.wait(1 / _ORDERS_PER_SECOND):
                return
            with suppress(grpc.RpcError):  # the server is starting, or restarting
                status = service.GetStatus(pb.GetStatusRequest())
                if status.model_version:
                    order = self._order(n)
                    service.Record(pb.RecordRequest(events=[order]))
                    if (turn := next(shown)) % _ORDERS_PER_REPORT == 0:
                        _report(order, service.Recommend(pb.RecommendRequest(user_id=order.user_id, limit=3)), status)
                    if turn % (6 * _ORDERS_PER_REPORT) == 0:
                        _invite(host, server, order.user_id)

    def _order(self, n: int) -> Event:
        orders = np.unique(self._future.orders)
        lines = self._future[self._future.orders == orders[n % len(orders)]]
        bought = [EventItem(item_id=f"i{item}") for item in lines.items[:4]]
        return Event(user_id=f"u{lines.users[0]}", order_id=f"live-{n}", items=bought)


def _report(order: Event, offer: pb.ItemList, status: pb.GetStatusResponse) -> None:
    def titles(item_ids: list[str]) -> str:
        numbers = [int(item_id[1:]) for item_id in item_ids if item_id[1:].isdecimal()]
        return ", ".join(_CATALOGUE[n][0] for n in numbers if n < len(_CATALOGUE))

    budget = status.budget
    click.echo(f"\n{order.user_id:>6} bought   {titles([item.item_id for item in order.items])}")
    click.secho(f"{'':>6} is shown {titles([item.item_id for item in offer.items])}", bold=True)
    spent = f"{budget.spent_cpu_seconds:.1f} of {budget.cpu_seconds:g} CPU-seconds spent this {budget.per}"
    click.secho(f"{'':>6} model version {offer.model_version}, {status.pairs:,} pairs, {spent}", dim=True)


def _invite(host: str, server: ServerSettings, user_id: str) -> None:
    http = f"http://{host}:{server.http_port}"
    click.echo(
        f"""
The generated shop is open. Ctrl-C stops it.
  Dashboard  {http}/
  Metrics    {http}/metrics
  gRPC       {host}:{server.grpc_port}
  Try        curl {http}/v1/recommend --json '{{"user_id": "{user_id}", "explain": true}}'"""
    )
