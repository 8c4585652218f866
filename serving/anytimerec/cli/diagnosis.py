"""Find out why a list lacks an item, by asking the service's own questions about that item alone."""

from typing import Any, NamedTuple

from anytimerec.events.limits import MAX_RESULTS, check_count, check_id
from anytimerec.server.recommender import Recommender
from anytimerec.store import histories, tenants
from anytimerec.store.database import Database
from anytimerec.store.items import named
from anytimerec.v1 import recommender_pb2 as pb

_RULES = {
    "exclude_item_ids": "the filter excludes it",
    "only_item_ids": "it is not among the only items that the filter allows",
    "categories": "it is in none of the filter's categories",
    "min_price": "it costs less than the filter's lowest price, or has no price",
    "max_price": "it costs more than the filter's highest price, or has no price",
}


class Verdict(NamedTuple):
    reason: str  # a stable name, for programs
    message: str
    rank: int | None = None


def diagnose(database: Database, recommender: Recommender, request: pb.RecommendRequest, item_id: str) -> Verdict:
    check_count("results", request.limit, MAX_RESULTS)
    deep = _ask(recommender, request, limit=MAX_RESULTS)
    tenant = tenants.find(database, request.tenant)

    # 1. The catalogue.
    if not (found := named(database, tenant.id, [check_id("item_id", item_id)])):
        return Verdict("unknown_item", "no order and no catalogue entry has this id, and ids are case-sensitive")
    [item] = found
    if not item.available:
        return Verdict("unavailable", "the catalogue marks it unavailable")

    # 2. The user's own items, and the filter's rules one at a time.
    if item_id in request.item_ids:
        return Verdict("in_basket", "it is in the basket")
    only = pb.Filter(only_item_ids=[item_id])  # type: ignore[arg-type]
    if not (alone := _ask(recommender, request, filter=only, explain=True).items):
        if _ask(recommender, request, filter=only, include_purchased=True).items:
            return Verdict("purchased", "the user has bought it already; --include-purchased ranks such items too")
        return Verdict("never_sold", "nobody owns it, and the catalogue does not describe it")
    for field, value in request.filter.ListFields():
        rule: dict[str, Any] = {"only_item_ids": [item_id], field.name: value}
        if item_id not in rule["only_item_ids"] or not _ask(recommender, request, filter=pb.Filter(**rule)).items:
            return Verdict("filtered", _RULES[field.name])

    # 3. The competition.
    ranked = [scored.item_id for scored in deep.items]
    rank = ranked.index(item_id) + 1 if item_id in ranked else None
    if rank and rank <= request.limit:
        return Verdict("recommended", f"it is recommended, at rank {rank}", rank)
    if not rank and item.group_id:
        for variant in named(database, tenant.id, ranked):
            if variant.group_id == item.group_id:
                return Verdict("variant", f"a list holds one item of a group, and {variant.item_id} ranks higher")
    place = f"it ranks {f'{rank:,}' if rank else f'below {MAX_RESULTS:,}'}, and the list holds {request.limit:,}"
    if alone[0].source == "model":
        support = f", although the model links it to {', '.join(alone[0].because)}" if alone[0].because else ""
        return Verdict("outranked", place + support, rank)
    if not deep.model_version:
        return Verdict("no_model", f"no model is built yet, so sales alone decide: {place}", rank)
    if not request.item_ids and not len(histories.of_user(database, tenant, request.user_id)):
        return Verdict("unknown_user", f"the user has no history, so sales alone decide: {place}", rank)
    return Verdict(
        "unrelated", f"the model links it to nothing that the user has, so only its sales count: {place}", rank
    )


def _ask(recommender: Recommender, request: pb.RecommendRequest, **changes: Any) -> pb.ItemList:
    fields = {field.name: value for field, value in request.ListFields()}
    return recommender.recommend(pb.RecommendRequest(**fields | changes))
