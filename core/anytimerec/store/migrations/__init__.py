"""The schema, as Alembic revisions. Opening a database brings it up to date."""

from pathlib import Path
from typing import TYPE_CHECKING

from anytimerec.store.errors import ConflictError

if TYPE_CHECKING:
    from anytimerec.store.database import Database

_FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))


def migrate(database: "Database") -> None:
    if _revision(database) == REVISIONS[-1]:
        return
    with database.transaction():
        database.rows(database.engine.lock_schema)
        for statement in _statements(database.engine.dialect, _revision(database)):
            database.run(statement)


def _revision(database: "Database") -> str | None:
    if not database.row(database.engine.find_table, "alembic_version"):
        return None
    [(revision,)] = database.rows("SELECT version_num FROM alembic_version")
    if revision not in REVISIONS:
        raise ConflictError(
            f"the database has schema {revision}, and this release reads up to {REVISIONS[-1]}: upgrade anytimerec"
        )
    return str(revision)


def _statements(dialect: str, revision: str | None) -> list[str]:
    """Have Alembic write the SQL, so that it runs in our own transaction and under our own lock."""
    from io import StringIO

    from alembic import command  # slow to import, and seldom needed
    from alembic.config import Config

    config = Config(output_buffer=(script := StringIO()), attributes={"dialect": dialect})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, f"{revision or 'base'}:head", sql=True)
    return script.getvalue().split(";\n")[:-1]
