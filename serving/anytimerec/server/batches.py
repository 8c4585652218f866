"""BatchRecommend. Requests are answered in groups, which share one tenant and one read of the database."""

from collections.abc import Callable, Iterator
from itertools import groupby, islice

from anytimerec.events.limits import MAX_BATCH_REQUESTS, MAX_MESSAGE_BYTES
from anytimerec.server import profiles, queries
from anytimerec.server.errors import ExhaustedError, failure
from anytimerec.server.shops import Shop
from anytimerec.store.errors import UnavailableError
from anytimerec.v1 import recommender_pb2 as pb

_GROUP_SIZE = 50
_ROOM_BYTES = MAX_MESSAGE_BYTES - 400 * MAX_BATCH_REQUESTS  # leaves enough for an error in every result


def groups(batch: pb.BatchRecommendRequest) -> Iterator[tuple[str, list[pb.RecommendRequest]]]:
    for tenant, requests in groupby(batch.requests, lambda request: request.tenant or batch.tenant):
        while group := list(islice(requests, _GROUP_SIZE)):
            yield tenant, group


class Results:
    def __init__(self) -> None:
        self.reply = pb.BatchRecommendResponse()
        self._room_bytes = _ROOM_BYTES

    def answer(self, shop: Shop, group: list[pb.RecommendRequest], admit: Callable[[Shop], None]) -> queries.Counts:
        """Add a list or an error for each request, and count the lists."""
        user_ids = list({request.user_id for request in group} - {""})
        try:
            known = shop.connections.run(profiles.of_users, shop.tenant, user_ids)
        except UnavailableError:
            known = {}
        lists = model_items = items = 0
        for request in group:
            result = self.reply.results.add()
            try:
                self._check_room()
                admit(shop)
                page = queries.recommend(shop, request, listed := result.list, known.get(request.user_id))
                self._room_bytes -= listed.ByteSize()
                self._check_room()
                lists, model_items, items = lists + 1, model_items + page.from_model, items + len(listed.items)
            except Exception as error:
                result.error.code, _, result.error.message = failure(error)
        return lists, model_items, items - model_items

    def refuse(self, group: list[pb.RecommendRequest], error: Exception) -> None:
        code, _, message = failure(error)
        self.reply.results.extend([pb.BatchResult(error=pb.Error(code=code, message=message))] * len(group))

    def _check_room(self) -> None:
        if self._room_bytes < 0:
            raise ExhaustedError(f"the reply is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB in a message")
