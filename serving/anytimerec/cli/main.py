"""The `anytimerec` command."""

import click

from anytimerec.cli.backups import backup, restore
from anytimerec.cli.build import build
from anytimerec.cli.dead_letters import dead_letters
from anytimerec.cli.demo import demo
from anytimerec.cli.evaluate import evaluate
from anytimerec.cli.export import export
from anytimerec.cli.importing import import_command
from anytimerec.cli.keys import key
from anytimerec.cli.recommend import recommend
from anytimerec.cli.run import run
from anytimerec.cli.status import status
from anytimerec.cli.tenants import tenant
from anytimerec.cli.usage import usage
from anytimerec.cli.users import user
from anytimerec.cli.versions import model
from anytimerec.cli.why_not import why_not


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        from anytimerec.events.limits import InvalidInputError
        from anytimerec.store.errors import ConflictError, NotFoundError, UnavailableError

        try:
            return super().invoke(context)
        except (InvalidInputError, ConflictError, NotFoundError, UnavailableError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="anytimerec")
def main() -> None:
    """A streaming top-N recommender that builds the best model a CPU budget can buy."""


main.add_command(demo)
main.add_command(run)
main.add_command(recommend)
main.add_command(status)
main.add_command(key)
main.add_command(import_command)
main.add_command(build)
main.add_command(evaluate)
main.add_command(dead_letters)
main.add_command(model)
main.add_command(backup)
main.add_command(restore)
main.add_command(tenant)
main.add_command(usage)
main.add_command(why_not)
main.add_command(export)
main.add_command(user)
