"""What the commands share: settings, the store, and output."""

import functools
import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from anytimerec.store.store import Store

Command = Callable[..., Any]


def setting(flag: str, **attributes: Any) -> Callable[[Command], Command]:
    """Declare an option that is also an ANYTIMEREC_* variable and a key in the TOML file."""
    variable = "ANYTIMEREC_" + flag.removeprefix("--").partition("/")[0].replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_default=True, **attributes)


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{path} is not valid TOML: {error}") from None
    context.default_map = {key.replace("-", "_"): value for key, value in values.items()}
    for option in context.command.params:
        if option.multiple and isinstance(value := context.default_map.get(option.name or ""), str):
            context.default_map[option.name or ""] = [value]
    if unknown := context.default_map.keys() - _setting_names(context.find_root().command):
        raise click.BadParameter(f"{path} has unknown settings: {', '.join(sorted(unknown))}")


def _setting_names(command: click.Command) -> set[str | None]:
    children = command.commands.values() if isinstance(command, click.Group) else ()
    return {option.name for option in command.params if option.envvar}.union(*map(_setting_names, children))


config_option = setting(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_read_config,
    is_eager=True,
    expose_value=False,
    help="A TOML file of settings. Options override variables, which override the file.",
)
tenant_option = setting("--tenant", default="default", help="The shop.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def store_options(command: Command) -> Command:
    """Pass the command a `store`, from --data-dir, --database and --models."""

    @config_option
    @setting(
        "--data-dir",
        type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
        default="anytimerec-data",
        help="Holds the database and the models, unless they are set apart.",
    )
    @setting("--database", metavar="URL", help="A SQLite file, or a postgresql:// URL.")
    @setting("--models", metavar="URL", help="A folder, or an s3:// URL.")
    @functools.wraps(command)
    def with_store(data_dir: Path, database: str | None, models: str | None, **options: Any) -> Any:
        from anytimerec.store.store import Store

        store = Store(database or str(data_dir / "anytimerec.db"), models or str(data_dir / "models"))
        return command(store=store, **options)

    return with_store


def split_assignments(_: click.Context, __: click.Parameter, assignments: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in assignment for assignment in assignments):
        raise click.BadParameter("write NAME=VALUE, such as l2=500")
    return dict(assignment.split("=", 1) for assignment in assignments)


def check_exists(store: "Store") -> None:
    """For a command that would seem to succeed on the empty database that it made in the wrong folder."""
    from anytimerec.store.engines import Sqlite, engine_for

    if isinstance(engine := engine_for(store.database_url), Sqlite) and not engine.path.exists():
        raise click.ClickException(f"there is no database at {engine.path}: check --data-dir or --database")


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))
