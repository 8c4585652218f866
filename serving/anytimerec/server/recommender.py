"""The Recommender service, with no transport. gRPC, HTTP, the dashboard and the commands all ask this class."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from anytimerec.events import metrics as event_metrics
from anytimerec.events.event import Event, from_message
from anytimerec.events.limits import MAX_BATCH_REQUESTS, check_count
from anytimerec.server import batches, metrics, queries, writes
from anytimerec.server.access import TRUSTED, permit
from anytimerec.server.connections import Connections
from anytimerec.server.queries import Page
from anytimerec.server.settings import ServerSettings
from anytimerec.server.shops import Shop, Shops
from anytimerec.server.tally import Tally
from anytimerec.store import status, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database
from anytimerec.store.keys import READ, WRITE, Key
from anytimerec.store.store import Store
from anytimerec.v1 import recommender_pb2 as pb

_Reply = TypeVar("_Reply")
_Query = Callable[[Shop, Any, pb.ItemList], Page]


class Recommender:
    """Each method takes its RPC's request and returns its reply. Safe to share between threads.

    Without `settings` it answers a command: rate limits do not apply, and no traffic is billed.
    """

    def __init__(self, store: Store, settings: ServerSettings | None = None) -> None:
        self.shops = Shops(store, settings or ServerSettings(tenant_share=1))
        self.tally = Tally()
        self._is_service = settings is not None
        # SQLite's writers poll for its one lock, so here they queue instead.
        writers = 1 if store.database.engine.dialect == "sqlite" else 4
        self._writers = Connections(store.database.url, writers, writes=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shops.close()
        self._writers.close()

    def recommend(self, request: pb.RecommendRequest, key: Key = TRUSTED) -> pb.ItemList:
        return self._list(queries.recommend, request, key)

    def similar_items(self, request: pb.SimilarItemsRequest, key: Key = TRUSTED) -> pb.ItemList:
        return self._list(queries.similar_items, request, key)

    def bought_together(self, request: pb.BoughtTogetherRequest, key: Key = TRUSTED) -> pb.ItemList:
        return self._list(queries.bought_together, request, key)

    def buy_again(self, request: pb.BuyAgainRequest, key: Key = TRUSTED) -> pb.ItemList:
        return self._list(queries.buy_again, request, key)

    def bestsellers(self, request: pb.BestsellersRequest, key: Key = TRUSTED) -> pb.ItemList:
        return self._list(queries.bestsellers, request, key)

    def batch_recommend(self, request: pb.BatchRecommendRequest, key: Key = TRUSTED) -> pb.BatchRecommendResponse:
        check_count("requests in a batch", len(request.requests), MAX_BATCH_REQUESTS)
        permit(key, READ, request.tenant)
        if request.tenant:
            self.shops.get(request.tenant, key)
        results = batches.Results()
        for tenant, group in batches.groups(request):
            try:
                shop = self.shops.open(permit(key, READ, tenant), key)
                self._count(shop, *shop.queries.run(partial(results.answer, shop, group, self._admit)))
            except Exception as error:
                results.refuse(group, error)
        return results.reply

    def record(self, request: pb.RecordRequest, key: Key = TRUSTED) -> pb.RecordResponse:
        return self.record_encoded(request.tenant, request.events, from_message, key)

    def record_encoded(
        self, tenant: str, events: Sequence[writes.Encoded], decode: Callable[[writes.Encoded], Event], key: Key
    ) -> pb.RecordResponse:
        """Record events in any encoding. One that fails to decode is rejected alone."""
        reply: pb.RecordResponse = self._write(tenant, key, writes.record, events, decode)
        event_metrics.ACCEPTED.inc(reply.accepted)
        event_metrics.REJECTED.inc(len(reply.rejected))
        return reply

    def update_items(self, request: pb.UpdateItemsRequest, key: Key = TRUSTED) -> pb.UpdateItemsResponse:
        return self._write(request.tenant, key, writes.update_items, request.items)

    def get_status(self, request: pb.GetStatusRequest, key: Key = TRUSTED) -> pb.GetStatusResponse:
        shop = self.shops.get(permit(key, READ, request.tenant), key)

        def answer() -> pb.GetStatusResponse:
            self._admit(shop)
            shop.refresh()  # so that the next query is answered by the version that this reply names
            self._count(shop)
            return shop.connections.run(_status, shop.tenant.id)

        return shop.queries.run(answer)

    def _list(self, query: _Query, request: queries.ListRequest, key: Key) -> pb.ItemList:
        shop = self.shops.open(permit(key, READ, request.tenant), key)

        def answer() -> pb.ItemList:
            self._admit(shop)
            from_model = query(shop, request, reply := pb.ItemList()).from_model
            self._count(shop, 1, from_model, len(reply.items) - from_model)
            return reply

        return shop.queries.run(answer)

    def _write(self, tenant: str, key: Key, write: Callable[..., _Reply], *arguments: object) -> _Reply:
        shop = self.shops.get(permit(key, WRITE, tenant), key)

        def answer() -> _Reply:
            self._admit(shop)
            reply = self._writers.run(write, shop.tenant, *arguments)
            self._count(shop)
            self.shops.refresh(shop.tenant.name)
            return reply

        return shop.writes.run(answer)

    def _admit(self, shop: Shop) -> None:
        if (per_second := shop.tenant.plan.requests_per_second) is not None and self._is_service:
            shop.rate_limit.take(per_second)

    def _count(self, shop: Shop, requests: int = 1, model_items: int = 0, fallback_items: int = 0) -> None:
        self.tally.add(shop.tenant.id, requests, model_items, fallback_items)
        if model_items:
            metrics.defer(metrics.MODEL_ITEMS.inc, model_items)
        if fallback_items:
            metrics.defer(metrics.FALLBACK_ITEMS.inc, fallback_items)


def _status(database: Database, tenant_id: str) -> pb.GetStatusResponse:
    return status.status(database, tenants.get(database, tenant_id), now_ms())
