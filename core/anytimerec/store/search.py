"""Find a shop's items and users from what a person types. There is no index to keep up: people search rarely."""

from anytimerec.events.lines import USER
from anytimerec.store import buyers
from anytimerec.store.database import Database
from anytimerec.store.items import SELECT_ITEMS, Item, named
from anytimerec.store.tenants import Tenant

_MAX_WORDS = 8
_MAX_USERS_SCANNED = 50_000


def items(database: Database, tenant: Tenant, text: str, limit: int) -> list[Item]:
    """The item with this id, then the best sellers that have every word in their title or id."""
    like = "LIKE" if database.engine.dialect == "sqlite" else "ILIKE"
    holds = f"item_id || ' ' || coalesce(title, '') {like} ? ESCAPE '!'"
    words = [_patterns(word) for word in text.split()[:_MAX_WORDS]]
    clause = "".join(f" AND ({' OR '.join([holds] * len(patterns))})" for patterns in words)
    rows = database.rows(
        f"{SELECT_ITEMS}{clause} ORDER BY popularity DESC, number LIMIT ?",
        *(tenant.id, *(pattern for patterns in words for pattern in patterns), limit),
    )
    return list(dict.fromkeys([*named(database, tenant.id, [text]), *map(Item._make, rows)]))[:limit]


def _patterns(word: str) -> list[str]:
    """SQLite folds the case of ASCII letters only, so other words are tried in each of their usual spellings."""
    spellings = {word} if word.isascii() else {word, word.lower(), word.capitalize(), word.upper()}
    return [f"%{spelling.replace('!', '!!').replace('%', '!%').replace('_', '!_')}%" for spelling in spellings]


def users(database: Database, tenant: Tenant, text: str, limit: int) -> list[str]:
    """The user with this id, then some whose ids begin with it. Erasure allows no index on ids, hence the bound."""
    sql = "SELECT user_id FROM buyers WHERE tenant = ? AND digest = ?"
    exact = database.rows(sql, tenant.id, buyers.digest(tenant, USER + text))
    similar = database.rows(
        "SELECT user_id FROM (SELECT user_id FROM buyers WHERE tenant = ? LIMIT ?) AS scanned"
        " WHERE user_id >= ? AND user_id < ? LIMIT ?",
        *(tenant.id, _MAX_USERS_SCANNED, text.encode() or b"\x01", text.encode() + b"\xff", limit),  # 0 is erased
    )
    return [user_id.decode() for (user_id,) in dict.fromkeys(exact + sorted(similar))][:limit]
