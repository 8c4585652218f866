"""Which builders are alive. Any number may run at once: reservations keep them off each other's tenants."""

from anytimerec.store.database import Database

SILENCE_MS = 10_000  # a builder that has not been heard from for this long is taken for dead


def beat(database: Database, builder: str, only_grant: str | None, at_ms: int) -> None:
    with database.transaction():
        database.run("DELETE FROM builders WHERE id = ? OR heartbeat_ms < ?", builder, at_ms - SILENCE_MS)
        database.run("INSERT INTO builders (id, heartbeat_ms, only_grant) VALUES (?, ?, ?)", builder, at_ms, only_grant)


def leave(database: Database, builder: str) -> None:
    database.run("DELETE FROM builders WHERE id = ?", builder)


def alive(database: Database, at_ms: int) -> dict[str, str | None]:
    """Map each live builder to the one grant that it runs for, or to None if it serves every tenant."""
    return dict(database.rows("SELECT id, only_grant FROM builders WHERE heartbeat_ms >= ?", at_ms - SILENCE_MS))
