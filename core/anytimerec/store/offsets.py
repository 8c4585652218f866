"""How far each Kafka partition has been read. A position commits with the state that its records produced."""

from typing import NamedTuple

from anytimerec.store.database import Database
from anytimerec.store.errors import ConflictError

UNREAD = -1


class Position(NamedTuple):
    topic: str
    partition: int
    next_offset: int = UNREAD
    last_offset: int = UNREAD  # of the last record read; transaction markers can lie between it and next_offset
    fingerprint: bytes = b""  # of that record, to notice when the topic is no longer the same one
    lag_records: int = 0
    lost_records: int = 0  # deleted by Kafka before they were read
    dead_letters: int = 0  # set aside; in the row of a dead-letter topic, minus those that a replay took in


class Totals(NamedTuple):
    lag_records: int
    lost_records: int
    dead_letters: int  # set aside, and not taken in since


_COLUMNS = ", ".join(f'"{column}"' for column in Position._fields)
_MARKS = ", ".join("?" * len(Position._fields))
_MOVE = (
    f"INSERT INTO offsets ({_COLUMNS}) VALUES ({_MARKS})"
    ' ON CONFLICT (topic, "partition") DO UPDATE SET '
    + ", ".join(f"{column} = excluded.{column}" for column in Position._fields[2:-1])
    + ", dead_letters = offsets.dead_letters + excluded.dead_letters"
    + " WHERE offsets.next_offset = ? AND offsets.fingerprint = ?"
)


def get(database: Database, topic: str, partition: int) -> Position:
    row = database.row(f'SELECT {_COLUMNS} FROM offsets WHERE topic = ? AND "partition" = ?', topic, partition)
    return Position(*row or (topic, partition))


def enlist(database: Database, topic: str, partitions: list[int]) -> None:
    """Note the partitions that a topic has when it is first read. What they had lost by then was never ours to read."""
    sql = f"INSERT INTO offsets ({_COLUMNS}) VALUES ({_MARKS}) ON CONFLICT DO NOTHING"
    with database.transaction():
        if not _known_partitions(database, topic):
            database.run_many(sql, [Position(topic, partition) for partition in sorted(partitions)])


def starting_point(database: Database, topic: str, partition: int) -> Position:
    """A partition that was added since `enlist` is owed to us from offset 0, so that a loss there counts too."""
    stored = get(database, topic, partition)
    if stored.next_offset == UNREAD and (known := _known_partitions(database, topic)) and partition not in known:
        return stored._replace(next_offset=0)
    return stored


def _known_partitions(database: Database, topic: str) -> list[int]:
    return [row[0] for row in database.rows('SELECT "partition" FROM offsets WHERE topic = ?', topic)]


def every(database: Database) -> list[Position]:
    return list(map(Position._make, database.rows(f"SELECT {_COLUMNS} FROM offsets ORDER BY 1, 2")))


def totals(database: Database) -> Totals:
    [sums] = database.rows("SELECT sum(lag_records), sum(lost_records), sum(dead_letters) FROM offsets")
    return Totals(*(max(int(total or 0), 0) for total in sums))


def move(database: Database, start: Position, end: Position, dead_letters: int = 0) -> None:
    """Store `end`, if the partition is still at `start`. That condition fences a former owner who was stalled."""
    if not database.run(_MOVE, *end[:-1], dead_letters, start.next_offset, start.fingerprint):
        raise ConflictError(f"somebody else has read partition {start.partition} of {start.topic} meanwhile")
