"""Turn a request's filter and boosts into a shelf. Every list is ranked from one, so no path can skip a rule."""

import math
from collections.abc import Sequence

import numpy as np
from google.protobuf.struct_pb2 import ListValue, Value

from anytimerec.events.limits import MAX_FILTER_IDS, MAX_ID_CHARACTERS, InvalidInputError, check_count
from anytimerec.model.ranking import Floats, Items, Shelf
from anytimerec.server.catalogue import Catalogue, Stock
from anytimerec.v1 import recommender_pb2 as pb

MAX_BOOSTS = 100
MAX_FACTOR = 1_000_000  # also of all the boosts of one item together, so that scores stay finite and above zero

_KEPT_LISTS = 16
_LARGEST_KEPT_BYTES = 32 * 1024


def shelf(catalogue: Catalogue, stock: Stock, rules: pb.Filter, boosts: Sequence[pb.Boost]) -> Shelf:
    weights = stock.shelf.boosts * _factors(catalogue, stock, boosts) if boosts else stock.shelf.boosts
    if rules.HasField("only_item_ids"):
        allowed = _allowed(catalogue, stock, rules.only_item_ids)
        kept, weights = weights.take(allowed), np.zeros(len(weights), np.float32)
        weights.put(allowed, kept)
    else:
        weights = weights.copy()
    if rules.exclude_item_ids:
        weights.put(catalogue.numbers(checked("filter.exclude_item_ids", rules.exclude_item_ids), stock), 0)
    if rules.categories:
        weights *= catalogue.in_any(checked("filter.categories", rules.categories), stock)
    if math.isnan(rules.min_price) or math.isnan(rules.max_price):
        raise InvalidInputError("a price in a filter must be a number")
    if rules.HasField("min_price"):
        weights *= stock.prices >= rules.min_price
    if rules.HasField("max_price"):
        weights *= stock.prices <= rules.max_price
    return Shelf(stock.shelf.popularity, weights, stock.shelf.groups)


def _allowed(catalogue: Catalogue, stock: Stock, item_ids: ListValue) -> Items:
    """A collection's page sends the same long list for every visitor, so the latest lists are kept numbered."""
    check_count("ids in filter.only_item_ids", len(item_ids), MAX_FILTER_IDS)
    kept, encoded = catalogue.allow_lists, item_ids.SerializeToString()
    if (allowed := kept.get(key := (len(stock.prices), encoded))) is None:
        allowed = catalogue.numbers(checked("filter.only_item_ids", texts(item_ids)), stock)
        if len(kept) >= _KEPT_LISTS:
            kept.clear()
        if len(encoded) <= _LARGEST_KEPT_BYTES:
            kept[key] = allowed
    return allowed


def _factors(catalogue: Catalogue, stock: Stock, boosts: Sequence[pb.Boost]) -> Floats:
    check_count("boosts", len(boosts), MAX_BOOSTS)
    check_count(
        "ids and categories in boosts", sum(len(b.item_ids) + len(b.categories) for b in boosts), MAX_FILTER_IDS
    )
    factors = np.ones(len(stock.prices), np.float32)
    for boost in boosts:
        if not 0 < boost.factor <= MAX_FACTOR:
            raise InvalidInputError(f"a boost's factor must be above 0, and within the limit of {MAX_FACTOR:,}")
        named = catalogue.numbers(checked("a boost's item_ids", boost.item_ids), stock)
        if boost.categories:
            members = catalogue.in_any(checked("a boost's categories", boost.categories), stock)
            named = np.concatenate([named, np.flatnonzero(members)])
        factors[named] = (factors[named] * boost.factor).clip(1 / MAX_FACTOR, MAX_FACTOR)
    return factors


def checked(field: str, ids: Sequence[str], limit: int = MAX_FILTER_IDS) -> list[str]:
    check_count(f"ids in {field}", len(ids), limit)
    listed = list(ids)
    if (longest := max(map(len, listed), default=0)) > MAX_ID_CHARACTERS:
        check_count(f"characters in one of {field}", longest, MAX_ID_CHARACTERS)
    return listed


def texts(listed: ListValue) -> list[str]:
    """Read a list of ids or names, in which the number 17 is the text "17"."""
    return [value.string_value or _text(value) for value in listed.values]


def _text(value: Value) -> str:
    kind, number = value.WhichOneof("kind"), value.number_value
    if kind == "string_value":
        return value.string_value
    if kind == "number_value" and number.is_integer() and abs(number) <= 2**53:
        return str(int(number))
    raise InvalidInputError("a list of ids or categories holds only text, and whole numbers up to 2^53")
