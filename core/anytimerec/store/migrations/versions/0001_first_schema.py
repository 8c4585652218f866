"""The first schema. Times are Unix milliseconds, and CPU is in microseconds."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, LargeBinary, types

revision = "0001"
down_revision = None

# Ids compare byte by byte on both engines, whatever the locale of the server.
Text = types.Text().with_variant(types.Text(collation="C"), "postgresql")


def _key(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _counter(name: str, start: int = 0) -> Column[Any]:
    return Column(name, BigInteger, nullable=False, server_default=str(start))


def _tenant(primary_key: bool = True) -> Column[Any]:
    return Column("tenant", Text, ForeignKey("tenants.id", ondelete="CASCADE"), primary_key=primary_key)


def upgrade() -> None:
    op.create_table(
        "tenants",
        _key("id", Text),
        Column("name", Text, nullable=False, unique=True),
        _required("plan", Text),
        _required("secret", LargeBinary),
        *map(_counter, ["change", "item_change", "buyers", "users", "items", "pairs", "lines", "erasures"]),
        _counter("latest_version"),
        Column("pinned_version", BigInteger),
    )
    _create_shop_data()
    _create_ledger()
    op.create_table(
        "offsets",
        _key("topic", Text),
        _key("partition", Integer),
        _required("next_offset"),
        _required("last_offset"),
        _required("fingerprint", LargeBinary),
        *map(_counter, ["lag_records", "lost_records", "dead_letters"]),
    )
    # Revoked keys stay, and so do those of deleted tenants: once any key has existed, every call needs one.
    op.create_table(
        "api_keys",
        _key("id", Text),
        Column("digest", LargeBinary, nullable=False, unique=True),
        Column("tenant", Text),
        _required("scope", Text),
        _required("created_ms"),
        Column("revoked_ms", BigInteger),
    )
    op.create_table("traffic", _tenant(), _key("at_ms"), _key("name", Text), _required("count"), **_CLUSTERED)
    op.create_table("former_prices", _tenant(), _key("until_ms"), _required("price", Double))
    measures = [_required(name, Double) for name in ("total_cpu_seconds", "ndcg", "bestsellers_ndcg")]
    op.create_table("quality", _tenant(), _key("version"), *measures)


_CLUSTERED: dict[str, Any] = {"sqlite_with_rowid": False}


def _create_shop_data() -> None:
    op.create_table(
        "buyers", _tenant(), _key("digest", LargeBinary), _required("number", Integer), Column("user_id", LargeBinary)
    )
    op.create_table(
        "histories",
        _tenant(),
        _key("number", Integer),
        _key("first_item", Integer),
        _required("end_item", Integer),
        _required("change"),
        _required("lines", LargeBinary),
    )
    op.create_index("histories_by_change", "histories", ["tenant", "change", "number"])
    op.create_table(
        "items",
        _tenant(),
        _key("number", Integer),
        _required("item_id", Text),
        _required("change"),
        _counter("popularity"),
        _counter("available", start=1),
        Column("title", Text),
        Column("categories", Text),
        Column("price", Double),
        Column("group_id", Text),
        **_CLUSTERED,
    )
    op.create_index("items_by_id", "items", ["tenant", "item_id"], unique=True)
    op.create_index("items_by_change", "items", ["tenant", "change"])
    op.create_table("erasures", _tenant(), _key("digest", LargeBinary), _required("cutoff_ms"), **_CLUSTERED)


def _create_ledger() -> None:
    op.create_table("builders", _key("id", Text), _required("heartbeat_ms"), Column("only_grant", Text))
    op.create_table(
        "builds",
        _tenant(),
        *map(_counter, ["slices", "reserved_us", "started_ms", "ended_ms", "built_change", "overhead_us", "failures"]),
        *map(_counter, ["recent_us", "pending_items"]),
        Column("builder", Text),
        Column("grant_id", Text),
        Column("pending", Text, nullable=False, server_default="{}"),
        Column("totals_us", Text, nullable=False, server_default="{}"),
        Column("error", Text, nullable=False, server_default=""),
    )
    op.create_table(
        "grants",
        _key("id", Text),
        _tenant(primary_key=False),
        _required("created_ms"),
        _required("granted_us"),
        _counter("spent_us"),
        Column("closed_ms", BigInteger),
    )
    op.create_index("open_grants", "grants", ["closed_ms"])
    op.create_table(
        "charges",
        _tenant(),
        _key("at_ms"),
        _key("stage", Text),
        _required("cpu_us"),
        _required("granted_us"),
        **_CLUSTERED,
    )
    op.create_table(
        "versions",
        _tenant(),
        _key("version"),
        _required("created_ms"),
        _required("base_file", Text),
        Column("delta_file", Text),
        _required("cpu_us"),
        _counter("damaged"),
        _required("summary", Text),
    )
