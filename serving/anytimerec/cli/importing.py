"""The `import` command."""

import csv
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from anytimerec.cli.options import json_option, print_json, store_options, tenant_option
from anytimerec.cli.reading import catalogue_options, file_options

if TYPE_CHECKING:
    from anytimerec.ingest.files.report import Report
    from anytimerec.ingest.files.table import Options
    from anytimerec.store.store import Store

_PRINTED_REJECTIONS = 20


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@tenant_option
@click.option("--dry-run", is_flag=True, help="Check the file and show how it was understood, but store nothing.")
@click.option("--rejects", type=click.Path(dir_okay=False, path_type=Path), help="Write each rejection to this CSV.")
@click.option("--catalogue/--orders", default=None, help="What the file holds, if its columns do not show it.")
@file_options
@catalogue_options
@store_options
@json_option
def import_command(
    file: Path, tenant: str, dry_run: bool, rejects: Path | None, reading: "Options", store: "Store", as_json: bool
) -> None:
    """Import orders or a catalogue from CSV, TSV, JSON Lines, Parquet or Excel, gzipped or not.

    Importing a file again changes nothing, so an import that was interrupted can be run again.
    """
    from anytimerec.cli.terminal import progress_bar
    from anytimerec.ingest.files.contents import read_file
    from anytimerec.ingest.files.importing import import_file
    from anytimerec.ingest.files.report import Report
    from anytimerec.store import tenants

    totals = {}
    with progress_bar() as progress:
        report = Report(progress=progress)
        if rejects:
            log = csv.writer(_create(rejects, file))
            log.writerow(["line", "reason"])
            report.on_reject = lambda *rejection: log.writerow(rejection)
        if dry_run:
            deque(read_file(file, reading, report, tenant=tenant), maxlen=0)
        else:
            import_file(store.database, tenants.find(store.database, tenant), file, reading, report)
            shop = tenants.find(store.database, tenant)
            totals = {"users": shop.users, "items": shop.items, "pairs": shop.pairs}

    if as_json:
        print_json({"tenant": tenant, "dry_run": dry_run, **report.summary(), **totals})
    else:
        _print_understanding(report, with_sample=dry_run)
        _print_outcome(report, dry_run)
        if totals:
            click.echo(f"Tenant {tenant} now has " + ", ".join(f"{what}: {n:,}" for what, n in totals.items()))
    if report.rejected and not report.accepted:
        raise click.ClickException("no row could be imported")


def _create(path: Path, source: Path) -> TextIO:
    try:
        if path.exists() and path.samefile(source):
            raise click.BadParameter("that is the file to import", param_hint="--rejects")
        return click.get_current_context().with_resource(path.open("w", encoding="utf-8", newline=""))
    except OSError as error:
        raise click.FileError(str(path), error.strerror) from None


def _print_understanding(report: "Report", with_sample: bool) -> None:
    from anytimerec.cli.terminal import print_table, printable

    click.echo(printable(f"Read as {report.kind}, from {report.format}"))
    if report.columns:
        print_table(["", ""], [(f"  {role}", name) for role, name in report.columns.items()])
    for note in report.notes:
        click.echo(f"Note: {note}")
    if with_sample and report.sample:
        click.echo()
        cells = (["" if value is None else value for value in row.values()] for row in report.sample)
        print_table(list(report.sample[0]), cells)
        click.echo()


def _print_outcome(report: "Report", dry_run: bool) -> None:
    from anytimerec.cli.terminal import printable

    click.echo(f"Rows {'that would be imported' if dry_run else 'imported'}: {report.accepted:,}")
    for reason, count in report.skipped.items():
        click.echo(f"Rows skipped ({reason}): {count:,}")
    if report.rejected:
        click.echo(f"Rows rejected: {report.rejected:,}")
        for line, reason in report.rejections[:_PRINTED_REJECTIONS]:
            click.echo(printable(f"  line {line}: {reason}"))
    if report.rejected > _PRINTED_REJECTIONS:
        click.echo("  and more, which --rejects FILE lists")
