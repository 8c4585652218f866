"""`anytimerec evaluate`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anytimerec.cli.options import config_option, json_option, print_json, split_assignments
from anytimerec.cli.reading import file_options

if TYPE_CHECKING:
    from anytimerec.evaluation.results import Evaluation
    from anytimerec.ingest.files.table import Options


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--split",
    type=click.Choice(["time", "leave-one-out", "random"]),
    default="time",
    show_default=True,
    help="Hold out the last tenth of the purchases, one item of each user, or a fifth of each user's items.",
)
@click.option(
    "--method", "methods", metavar="M", multiple=True, default=["auto"], show_default=True, help="Repeatable."
)
@click.option(
    "--set",
    "overrides",
    callback=split_assignments,
    metavar="NAME=VALUE",
    multiple=True,
    help="A setting for every method. Repeatable.",
)
@click.option("--curve", is_flag=True, help="Also measure quality against CPU, and the area under that curve.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML page. Implies --curve.")
@click.option("--cpu-seconds", type=click.FloatRange(0, 1e9, min_open=True), help="Stop each build at this budget.")
@click.option("-n", "--limit", type=click.IntRange(1, 1_000), help="Items in a list.  [default: 10; random: 5]")
@click.option("--runs", type=click.IntRange(1, 100), help="Splits to average.  [default: 5; time: 1]")
@click.option("--max-users", type=click.IntRange(0), default=2_000, show_default=True, help="To test; 0 means all.")
@click.option("--seed", type=click.IntRange(0, 2**32), help="Of the first run's split and builds.  [default: 0]")
@click.option(
    "--fallback/--no-fallback", default=None, help="Fill short lists with bestsellers.  [default: random: no]"
)
@click.option("--guests", is_flag=True, help="Also train on orders without a customer, as the service does.")
@click.option("--threads", type=click.IntRange(1, 256), help="For each build.  [default: 1]")
@file_options
@config_option
@json_option
def evaluate(
    file: Path,
    split: str,
    methods: tuple[str, ...],
    overrides: dict[str, str],
    curve: bool,
    report: Path | None,
    max_users: int,
    guests: bool,
    reading: "Options",
    as_json: bool,
    **changes: Any,
) -> None:
    """Compare methods on an order file, beside bestsellers. Nothing is stored.

    The methods are auto, bestsellers, trending, jaccard-arbitrary, jaccard-popular, jaccard-lsh, slim, lsme, mra-borda
    and mra-score.
    """
    import msgspec

    from anytimerec.cli.terminal import printable, progress_bar
    from anytimerec.evaluation import runner
    from anytimerec.evaluation.protocol import PROTOCOLS
    from anytimerec.evaluation.report import html_page
    from anytimerec.ingest.files.history import read_history
    from anytimerec.ingest.files.report import Report
    from anytimerec.model.settings import Settings

    settings = [Settings.of(method, overrides) for method in dict.fromkeys(methods)]
    given = {name: value for name, value in changes.items() if value is not None}
    protocol = replace(PROTOCOLS[split], max_users=max_users or None, **given)
    if report:
        _check_writable(report, file)

    with progress_bar() as progress:
        rows = Report(progress=progress)
        history, _ = read_history(file, reading, rows, guests=guests)
        if rows.rejected:
            line, reason = rows.rejections[0]
            click.echo(printable(f"Rows left out: {rows.rejected:,}. The first is line {line}: {reason}"), err=True)
        evaluation = runner.evaluate(history, settings, protocol, curve or bool(report), progress)

    if as_json:
        print_json(msgspec.to_builtins(evaluation))
    else:
        _print(evaluation)
    if report:
        report.write_text(html_page(evaluation, printable(file.name)), "utf-8")
        click.echo(printable(f"Wrote {report}"), err=True)


def _check_writable(report: Path, source: Path) -> None:
    """Refuse now, and not after the builds."""
    if report.exists() and report.samefile(source):
        raise click.BadParameter("that is the file to evaluate", param_hint="--report")
    if not os.access(report if report.exists() else report.parent, os.W_OK):
        raise click.BadParameter(f"cannot write to {report}", param_hint="--report")


def _print(evaluation: "Evaluation") -> None:
    from anytimerec.cli.terminal import print_table
    from anytimerec.evaluation.report import budget_caption, budget_table, description, quality_table

    click.echo(description(evaluation) + "\n")
    print_table(*quality_table(evaluation))
    if evaluation.horizon_cpu_seconds is not None:
        click.echo(f"\n{budget_caption(evaluation)}\n")
        print_table(*budget_table(evaluation))
