"""An evaluation for people: its tables, and one HTML page that needs nothing else."""

from collections.abc import Sequence
from html import escape

import msgspec

from anytimerec.evaluation.plots import bar_chart, curve_chart, metric_label
from anytimerec.evaluation.results import METRIC_NAMES, Evaluation, Result
from anytimerec.evaluation.runner import BASELINE
from anytimerec.model.settings import Settings

Table = tuple[list[str], list[list[str]]]  # headers and rows

_SHARES = (0.5, 0.8, 0.95, 0.99)
_HELD_OUT = {
    "time": "the new items that users bought in the last tenth of the purchases",
    "leave-one-out": "one random item of each user",
    "random": "a random fifth of each user's items",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 62rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: 0 } h2 { font-size: 1.15rem; margin: 2.2rem 0 0 }
p { color: #4b535d; margin: .4rem 0 .8rem; max-width: 48rem }
body > svg { display: block; width: 100%; max-width: 48rem; height: auto; margin: 1rem 0 }
.table { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: .35rem .7rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #e4e7eb }
th:first-child, td:first-child { text-align: left; padding-left: 0 } th { border-color: #7a828c }
"""


def description(evaluation: Evaluation) -> str:
    protocol = evaluation.protocol
    return (
        f"{evaluation.purchases:,} purchases, {evaluation.users:,} users and {evaluation.items:,} items. "
        f"Held out: {_HELD_OUT[protocol.split]}. Test users: {evaluation.test_users:,}. Runs: {protocol.runs}. "
        f"Lists of {protocol.limit} from the whole catalogue, "
        f"{'filled up with bestsellers' if protocol.fallback else 'with no fallback'}."
    )


def quality_table(evaluation: Evaluation) -> Table:
    headers = ["Method", *METRIC_NAMES.values(), f"{metric_label(evaluation)}, 95% interval", "Coverage", "CPU-s"]
    rows = [
        [
            result.method + ("" if result.complete else " (unfinished)"),
            *(f"{result.of(metric):.4f}" for metric in METRIC_NAMES),
            "{:.4f} to {:.4f}".format(*result.intervals[evaluation.protocol.metric]),
            f"{result.coverage:.1%}",
            f"{result.cpu_seconds:.3f}",
        ]
        for result in evaluation.results
    ]
    return headers, rows


def budget_table(evaluation: Evaluation) -> Table:
    """The CPU with which each method first reached shares of its final quality, and first beat bestsellers."""
    metric = evaluation.protocol.metric

    def first_above(result: Result, quality: float) -> str:
        return next((f"{point.cpu_seconds:.3f}" for point in result.curve or () if point.of(metric) > quality), "never")

    headers = ["Method", "Beats bestsellers", *(f"{share:.0%} of final" for share in _SHARES), "Area"]
    rows = [
        [
            result.method,
            first_above(result, evaluation[BASELINE].of(metric)),
            *(first_above(result, share * result.of(metric)) for share in _SHARES),
            f"{result.auc:.3g}",
        ]
        for result in evaluation.results
        if result.method != BASELINE
    ]
    return headers, rows


def budget_caption(evaluation: Evaluation) -> str:
    return (
        f"CPU-seconds to reach each level of {metric_label(evaluation)}, and the area under its curve "
        f"up to {evaluation.horizon_cpu_seconds:.3g} CPU-seconds."
    )


def html_page(evaluation: Evaluation, name: str) -> str:
    """The page for an evaluation with curves, of the order file called `name`."""
    label = metric_label(evaluation)
    defaults = {result.method: Settings.of(result.method, {}) for result in evaluation.results}
    changed = {
        f"{key}={value}"
        for result in evaluation.results
        for key, value in msgspec.structs.asdict(result.settings).items()
        if value != getattr(defaults[result.method], key)
    }
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Evaluation of {escape(name)}</title>
<style>{_STYLE}</style>
<body>
<h1>Evaluation of {escape(name)}</h1>
<p>{escape(description(evaluation))} Settings: {escape(", ".join(sorted(changed)) or "each method's defaults")}.</p>
<h2>What a larger budget buys</h2>
<p>Each point is a build from nothing that was stopped by its budget. Set-up counts, and reading the file does not.</p>
{curve_chart(evaluation, f"{label} against CPU, on a logarithmic scale", logarithmic=True)}
<p>{escape(budget_caption(evaluation))}</p>
{_table(*budget_table(evaluation))}
{curve_chart(evaluation, f"{label} against CPU, over the span of the areas")}
<h2>Quality at the end of the build</h2>
{bar_chart(evaluation, f"{label}, with 95% confidence intervals")}
{_table(*quality_table(evaluation))}
<p>Hit rate is the share of users whose list holds a held-out item. ARHR and NDCG also reward a higher place.
Coverage is the share of the catalogue that appears in any list.</p>
</body>
</html>
"""


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    return (
        f'<div class="table"><table>\n{row("th", headers)}{"".join(row("td", cells) for cells in rows)}</table></div>'
    )
