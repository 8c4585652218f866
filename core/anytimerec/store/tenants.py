"""Tenants: each shop's plan, counters and model pointer."""

import re
import secrets
from typing import Annotated, Any, NamedTuple

import msgspec

from anytimerec.events.limits import InvalidInputError
from anytimerec.model.settings import Settings
from anytimerec.store.clock import Per, now_ms, period
from anytimerec.store.database import Database, Row
from anytimerec.store.errors import ConflictError, NotFoundError

DEFAULT = "default"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_MAX_AMOUNT = 1_000_000_000
_Amount = Annotated[float, msgspec.Meta(ge=0, le=_MAX_AMOUNT)]


class Plan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a tenant pays for. A limit of None is no limit."""

    cpu_seconds: _Amount = 300.0
    per: Per = "hour"
    price_per_cpu_hour: _Amount | None = None
    fee: _Amount | None = None  # the budget in money, from which cpu_seconds then follows
    method: str = "auto"
    settings: dict[str, Any] = {}
    requests_per_second: _Amount | None = None
    max_rows: Annotated[int, msgspec.Meta(ge=0)] | None = None  # order lines plus items

    def updated(self, **fields: object) -> "Plan":
        """Return this plan with other values for some fields, checked. A budget in CPU-seconds replaces a fee."""
        if "cpu_seconds" in fields and fields.setdefault("fee", None) is not None:
            raise InvalidInputError("give the budget in CPU-seconds or as a fee, not both")
        try:
            plan = msgspec.convert(msgspec.structs.asdict(self) | fields, Plan)
        except msgspec.ValidationError as error:
            raise InvalidInputError(f"invalid plan: {error}") from None
        checked = Settings.of(plan.method, plan.settings)
        settings = {name: getattr(checked, name) for name in sorted(plan.settings.keys() - {"method"})}
        return msgspec.structs.replace(plan, settings=settings, cpu_seconds=plan._cpu_seconds_bought())

    def _cpu_seconds_bought(self) -> float:
        if self.fee is None:
            return self.cpu_seconds
        if not self.price_per_cpu_hour:
            raise InvalidInputError("a fee needs a price per CPU-hour above zero")
        cpu_seconds = round(3600 * self.fee / self.price_per_cpu_hour, 6)
        if cpu_seconds > _MAX_AMOUNT:
            raise InvalidInputError(f"the fee buys more than the limit of {_MAX_AMOUNT:,} CPU-seconds")
        return cpu_seconds


class Tenant(NamedTuple):
    id: str  # random, so that nothing kept about a deleted tenant can reach a new one of the same name
    name: str
    plan: Plan
    change: int  # rises whenever there is something new to build from
    item_change: int  # rises whenever an item's row changes
    buyers: int  # buyer numbers given out
    users: int
    items: int
    pairs: int
    lines: int
    erasures: int
    latest_version: int
    pinned_version: int | None
    secret: bytes  # keys the hashes of user ids

    def __repr__(self) -> str:
        return f"Tenant({self.name!r})"

    @property
    def model_version(self) -> int:
        """The version to serve, or 0."""
        return self.pinned_version or self.latest_version

    @property
    def room(self) -> int | None:
        """How many more rows the plan allows."""
        return None if self.plan.max_rows is None else self.plan.max_rows - self.lines - self.items


_COLUMNS = ", ".join(Tenant._fields)
_decode_plan = msgspec.json.Decoder(Plan).decode


def _tenant(row: Row) -> Tenant:
    return Tenant(row[0], row[1], _decode_plan(row[2]), *row[3:])


def find(database: Database, name: str) -> Tenant:
    """Look a tenant up by name. The empty name means the default tenant, which exists from its first use."""
    name = name or DEFAULT
    valid = _NAME.fullmatch(name)
    row = database.row(f"SELECT {_COLUMNS} FROM tenants WHERE name = ?", name) if valid else None
    if row:
        return _tenant(row)
    if name != DEFAULT:
        raise NotFoundError(f"there is no tenant {name[:80]!r}")
    _insert(database, DEFAULT, Plan())
    return find(database, DEFAULT)


def get(database: Database, tenant_id: str) -> Tenant:
    return _existing(database.row(f"SELECT {_COLUMNS} FROM tenants WHERE id = ?", tenant_id))


def lock(database: Database, tenant_id: str) -> Tenant:
    """Hold the tenant's row until the transaction ends, so that change numbers commit in their own order."""
    return _existing(database.row(f"UPDATE tenants SET change = change WHERE id = ? RETURNING {_COLUMNS}", tenant_id))


def _existing(row: Row | None) -> Tenant:
    if row is None:
        raise NotFoundError("the tenant was deleted")
    return _tenant(row)


def is_sole(database: Database) -> bool:
    """Whether the installation hosts just one shop."""
    return len(database.rows("SELECT 1 FROM tenants LIMIT 2")) == 1


def every(database: Database) -> list[Tenant]:
    find(database, DEFAULT)
    return [_tenant(row) for row in database.rows(f"SELECT {_COLUMNS} FROM tenants ORDER BY name")]


def among(database: Database, tenant_ids: list[str]) -> list[Tenant]:
    sql = f"SELECT {_COLUMNS} FROM tenants WHERE id IN (...)"
    return [_tenant(row) for row in database.rows_among(sql, keys=tenant_ids)]


def create(database: Database, name: str, **plan: object) -> Tenant:
    if not _NAME.fullmatch(name):
        raise InvalidInputError("a tenant's name is 1 to 64 letters, digits, '_', '.' or '-', a letter or digit first")
    if name == DEFAULT or not _insert(database, name, Plan().updated(**plan)):
        raise ConflictError(f"the tenant {name!r} exists already")
    return find(database, name)


def _insert(database: Database, name: str, plan: Plan) -> bool:
    tenant_id = secrets.token_hex(8)
    with database.transaction():
        inserted = database.run(
            "INSERT INTO tenants (id, name, plan, secret) VALUES (?, ?, ?, ?) ON CONFLICT (name) DO NOTHING",
            *(tenant_id, name, msgspec.json.encode(plan).decode(), secrets.token_bytes(32)),
        )
        if inserted:
            database.run("INSERT INTO builds (tenant) VALUES (?)", tenant_id)
    return bool(inserted)


def configure(database: Database, tenant_id: str, **fields: object) -> Tenant:
    """Change some fields of the plan. Another method starts from its own default settings, and is built anew."""
    with database.transaction():
        old = lock(database, tenant_id).plan
        new = old.updated(**({"settings": {}} if fields.get("method", old.method) != old.method else {}) | fields)
        rebuild = (new.method, new.settings) != (old.method, old.settings)
        database.run(
            "UPDATE tenants SET plan = ?, change = change + ? WHERE id = ?",
            *(msgspec.json.encode(new).decode(), int(rebuild), tenant_id),
        )
        if old.price_per_cpu_hour not in (None, new.price_per_cpu_hour):  # hours that have ended keep their price
            sql = "INSERT INTO former_prices (tenant, until_ms, price) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            database.run(sql, tenant_id, period("hour", now_ms())[0], old.price_per_cpu_hour)
        return get(database, tenant_id)


def delete(database: Database, tenant_id: str) -> None:
    """Remove every row of the tenant. The default tenant comes back, empty, when it is next used."""
    database.run("DELETE FROM tenants WHERE id = ?", tenant_id)
    database.compact()  # deleting moves other tenants' user ids too, which leaves copies that erasure would miss
