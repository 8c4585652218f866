"""The service's calls, written once for the blocking client and the asyncio one."""

# mypy: disable-error-code="no-any-return"

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar, Unpack

from anytimerec.client.messages import (
    ItemChange,
    ListOptions,
    event_message,
    item_message,
    list_fields,
    listed,
    text,
    texts,
)
from anytimerec.events.event import Id
from anytimerec.v1 import recommender_pb2 as pb
from anytimerec.v1.events_pb2 import Event

# Each is a reply, or a coroutine that gives one.
Ranking = TypeVar("Ranking")
Rankings = TypeVar("Rankings")
Recorded = TypeVar("Recorded")
Updated = TypeVar("Updated")
Status = TypeVar("Status")


class Calls(ABC, Generic[Ranking, Rankings, Recorded, Updated, Status]):
    """Every call takes `timeout_s`, which replaces the client's deadline for that call."""

    tenant: str

    @abstractmethod
    def _send(self, rpc: str, request: object, timeout_s: float | None) -> Any: ...

    def recommend(
        self,
        user_id: Id | None = None,
        *,
        item_ids: Iterable[Id] = (),
        include_purchased: bool = False,
        timeout_s: float | None = None,
        **options: Unpack[ListOptions],
    ) -> Ranking:
        """Rank what a user, or the holder of the basket `item_ids`, is likely to buy next."""
        subject = {"user_id": text(user_id), "item_ids": texts(item_ids), "include_purchased": include_purchased}
        return self._rank("Recommend", subject, options, timeout_s)

    def similar_items(self, item_id: Id, *, timeout_s: float | None = None, **options: Unpack[ListOptions]) -> Ranking:
        """Rank the items that share the most buyers with this one."""
        return self._rank("SimilarItems", {"item_id": text(item_id)}, options, timeout_s)

    def bought_together(
        self, item_ids: Iterable[Id], *, timeout_s: float | None = None, **options: Unpack[ListOptions]
    ) -> Ranking:
        """Rank the items that share the most orders with these."""
        return self._rank("BoughtTogether", {"item_ids": texts(item_ids)}, options, timeout_s)

    def buy_again(self, user_id: Id, *, timeout_s: float | None = None, **options: Unpack[ListOptions]) -> Ranking:
        """Rank the user's own purchases, the likeliest repeat first."""
        return self._rank("BuyAgain", {"user_id": text(user_id)}, options, timeout_s)

    def bestsellers(
        self, *, trending: bool = False, timeout_s: float | None = None, **options: Unpack[ListOptions]
    ) -> Ranking:
        """Rank items by their buyers, overall or lately."""
        return self._rank("Bestsellers", {"trending": trending}, options, timeout_s)

    def batch_recommend(
        self,
        requests: Iterable[Id | pb.RecommendRequest],
        *,
        timeout_s: float | None = None,
        **options: Unpack[ListOptions],
    ) -> Rankings:
        """Answer many users, or whole requests, in one call. `options` apply to those that are given by id."""
        shared, batch = pb.RecommendRequest(**list_fields(**options)), pb.BatchRecommendRequest(tenant=self.tenant)
        for request in listed(requests):
            if isinstance(request, pb.RecommendRequest):
                batch.requests.append(request)
            else:
                batch.requests.add(user_id=text(request)).MergeFrom(shared)
        return self._send("BatchRecommend", batch, timeout_s)

    def record(self, events: Iterable[Mapping[str, Any] | Event], *, timeout_s: float | None = None) -> Recorded:
        """Store events durably. The reply lists those that the service rejected.

        A mapping has the fields of a JSON event, and may hold a `datetime`. If one cannot be read, this raises
        `ValueError` and sends none.
        """
        request = pb.RecordRequest(tenant=self.tenant, events=map(event_message, events))
        return self._send("Record", request, timeout_s)

    def update_items(self, items: Iterable[ItemChange | pb.Item], *, timeout_s: float | None = None) -> Updated:
        """Change the catalogue. No rebuild is needed."""
        request = pb.UpdateItemsRequest(tenant=self.tenant, items=map(item_message, items))
        return self._send("UpdateItems", request, timeout_s)

    def get_status(self, *, timeout_s: float | None = None) -> Status:
        """Give the shop's counters, model version and budget."""
        return self._send("GetStatus", pb.GetStatusRequest(tenant=self.tenant), timeout_s)

    def _rank(self, rpc: str, subject: Mapping[str, object], options: ListOptions, timeout_s: float | None) -> Ranking:
        request = getattr(pb, f"{rpc}Request")(tenant=self.tenant, **subject, **list_fields(**options))
        return self._send(rpc, request, timeout_s)
