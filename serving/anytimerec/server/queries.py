"""The five kinds of list. Each checks its request, ranks through the scorer, and writes the reply."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from anytimerec.events.limits import MAX_BASKET_ITEMS, MAX_RESULTS, InvalidInputError, check_count, check_id
from anytimerec.model.history import Profile
from anytimerec.model.model import JACCARD, TOGETHER
from anytimerec.model.ranking import NO_ITEMS, Items, Ranking
from anytimerec.server import profiles, rules
from anytimerec.server.errors import OutdatedError
from anytimerec.server.relay import step_aside
from anytimerec.server.shops import Shop
from anytimerec.store.errors import UnavailableError
from anytimerec.v1 import recommender_pb2 as pb

ListRequest: TypeAlias = (
    pb.RecommendRequest | pb.SimilarItemsRequest | pb.BoughtTogetherRequest | pb.BuyAgainRequest | pb.BestsellersRequest
)
Counts = tuple[int, int, int]  # requests, items from the model, fallback items

DEFAULT_LIMIT = 10
MAX_OFFSET = 10_000

_DEEPEST_QUICK = 200


class Page:
    """One request's view of a shop: one model version, one state of the catalogue, and the request's rules."""

    __slots__ = "depth", "from_model", "reply", "request", "scorer", "shelf", "shop", "stock"

    def __init__(self, shop: Shop, request: ListRequest, reply: pb.ItemList) -> None:
        limit, offset = request.limit or DEFAULT_LIMIT, request.offset
        if offset + limit > _DEEPEST_QUICK or request.explain or request.boosts:
            check_count("results", limit, MAX_RESULTS)
            check_count("offset", offset, MAX_OFFSET)
            step_aside()
        if shop.models.served.scorer.anchors:  # an erased anchor must leave the very next answer
            step_aside()
            shop.refresh()
        if shop.models.refusal:
            raise OutdatedError(shop.models.refusal)
        self.shop, self.request, self.reply, self.depth = shop, request, reply, offset + limit
        reply.model_version, self.scorer, _ = shop.models.served
        self.stock = stock = shop.catalogue.stock
        has_rules = request.HasField("filter") or request.boosts
        self.shelf = rules.shelf(shop.catalogue, stock, request.filter, request.boosts) if has_rules else stock.shelf
        self.from_model = 0

    def basket(self, item_ids: Iterable[str]) -> Items:
        numbers = self.shop.catalogue.numbers(set(item_ids), self.stock)
        numbers.sort()
        return numbers

    def write(self, ranking: Ranking, explain: Callable[[Items], list[list[int]]] | None = None) -> "Page":
        offset, ids, add = self.request.offset, self.shop.catalogue.ids, self.reply.items.add
        items, scores, from_model = Ranking._make(column[offset:] for column in ranking) if offset else ranking
        sources = from_model.tolist()
        for item, score, is_model in zip(items.tolist(), scores.tolist(), sources):  # noqa: B905
            add(item_id=ids[item], score=score, source="model" if is_model else "fallback")
        self.from_model = sum(sources)
        if explain and self.request.explain and self.from_model:
            for scored, reasons in zip(self.reply.items, explain(items), strict=True):
                scored.because.extend([ids[reason] for reason in reasons])
        return self


def recommend(shop: Shop, request: pb.RecommendRequest, reply: pb.ItemList, known: Profile | None = None) -> Page:
    """`known` is the user's profile, if the caller has read it already."""
    page, profile, basket = Page(shop, request, reply), profiles.NOBODY, NO_ITEMS
    if request.item_ids:
        basket = page.basket(rules.checked("item_ids", request.item_ids, MAX_BASKET_ITEMS))
    if user_id := check_id("user_id", request.user_id):
        try:
            profile = known or shop.connections.run(profiles.of_user, shop.tenant, user_id)
        except UnavailableError:
            reply.degraded = True
    ranking = page.scorer.recommend(profile, page.shelf, page.depth, basket, request.include_purchased)
    return page.write(ranking, lambda ranked: page.scorer.explain_recommend(profile, ranked, basket))


def similar_items(shop: Shop, request: pb.SimilarItemsRequest, reply: pb.ItemList) -> Page:
    page = Page(shop, request, reply)
    items = page.basket([_required("item_id", request.item_id)])
    ranking = page.scorer.similar(items, page.shelf, page.depth)
    return page.write(ranking, lambda ranked: page.scorer.explain_near(JACCARD, items, ranked))


def bought_together(shop: Shop, request: pb.BoughtTogetherRequest, reply: pb.ItemList) -> Page:
    if not request.item_ids:
        raise InvalidInputError("item_ids is required")
    page = Page(shop, request, reply)
    items = page.basket(rules.checked("item_ids", request.item_ids, MAX_BASKET_ITEMS))
    ranking = page.scorer.together(items, page.shelf, page.depth)
    return page.write(ranking, lambda ranked: page.scorer.explain_near(TOGETHER, items, ranked))


def buy_again(shop: Shop, request: pb.BuyAgainRequest, reply: pb.ItemList) -> Page:
    profile = shop.connections.run(profiles.of_user, shop.tenant, _required("user_id", request.user_id))
    if len(profile.items) and profile.items[-1] >= len(shop.catalogue.ids):  # first sold a moment ago
        shop.refresh()
    page = Page(shop, request, reply)
    ranking = page.scorer.buy_again(profile, page.shelf, page.depth)
    return page.write(ranking, lambda ranked: ranked.reshape(-1, 1).tolist())


def bestsellers(shop: Shop, request: pb.BestsellersRequest, reply: pb.ItemList) -> Page:
    page = Page(shop, request, reply)
    return page.write(page.scorer.bestsellers(page.shelf, page.depth, request.trending))


def _required(field: str, value: str) -> str:
    if not value:
        raise InvalidInputError(f"{field} is required")
    return check_id(field, value)
