"""Charts as plain SVG, which needs no script, font or network."""

import math
from collections.abc import Sequence
from html import escape
from itertools import cycle

from anytimerec.evaluation.results import METRIC_NAMES, Evaluation, Result
from anytimerec.evaluation.runner import BASELINE

WIDTH, HEIGHT = 640, 380

# Okabe and Ito's palette, which suits color-blind readers, and three more.
_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#8c510a", "#1f2328"]
_INK, _GRID, _GRAY = "#1f2328", "#e4e7eb", "#7a828c"
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 490, 44, 330


def metric_label(evaluation: Evaluation) -> str:
    return f"{METRIC_NAMES[evaluation.protocol.metric]}@{evaluation.protocol.limit}"


def curve_chart(evaluation: Evaluation, title: str, logarithmic: bool = False) -> str:
    """Quality against CPU: on a linear axis up to the horizon, or on a logarithmic one over the whole of each build."""
    metric = evaluation.protocol.metric
    builds_s = [point.cpu_seconds for result in evaluation.results for point in result.curve or ()]
    last_s = max(builds_s) if logarithmic else evaluation.horizon_cpu_seconds or 1
    powers = range(
        max(math.floor(math.log10(_first_s(evaluation))), math.ceil(math.log10(last_s)) - 5),
        math.ceil(math.log10(last_s)) + 1,
    )
    x_ticks = [10.0**power for power in powers] if logarithmic else _ticks(last_s)
    y_ticks = _ticks(
        max(point.of(metric) for result in evaluation.results for point in result.curve or ()), beyond=True
    )

    def x(cpu_s: float) -> float:
        share = (math.log10(cpu_s) - powers[0]) / max(len(powers) - 1, 1) if logarithmic else cpu_s / last_s
        return _LEFT + (_RIGHT - _LEFT) * share

    def y(quality: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * quality / y_ticks[-1]

    parts = [_text(_LEFT - 44, 22, title, weight="600"), _text((_LEFT + _RIGHT) / 2, 370, "CPU-seconds", "middle")]
    for tick in y_ticks:
        parts += [_line(_LEFT, y(tick), _RIGHT, y(tick), _GRID), _text(_LEFT - 8, y(tick) + 4, f"{tick:g}", "end")]
    for tick in x_ticks:
        parts += [_line(x(tick), _TOP, x(tick), _BOTTOM, _GRID), _text(x(tick), _BOTTOM + 18, f"{tick:g}", "middle")]

    plot, legend = [], []
    for row, (result, color) in enumerate(_colored(evaluation)):
        points = [(x(point.cpu_seconds), y(point.of(metric)), point) for point in result.curve or ()]
        dashes = ' stroke-dasharray="5 4"' if result.method == BASELINE else ""
        corners = [(left, top) for left, top, _ in points] + [(max(_RIGHT, points[-1][0]), points[-1][1])]
        path = " ".join(f"{left:.1f},{top:.1f}" for left, top in corners)
        plot.append(f'<polyline points="{path}" fill="none" stroke="{color}" stroke-width="2"{dashes}/>')
        for left, top, point in points * (result.method != BASELINE):
            tip = f"<title>{point.of(metric):.4f} with {point.cpu_seconds:.3g} CPU-seconds</title>"
            plot.append(f'<circle cx="{left:.1f}" cy="{top:.1f}" r="2.5" fill="{color}">{tip}</circle>')
        top = _TOP + 8 + 20 * row
        legend += [_line(_RIGHT + 12, top, _RIGHT + 28, top, color, 3), _text(_RIGHT + 34, top + 4, result.method)]
    box = f"{_LEFT} 0 {_RIGHT - _LEFT} {HEIGHT}"  # an inner svg clips what lies beyond the axis
    clipped = f'<svg x="{_LEFT}" width="{_RIGHT - _LEFT}" height="{HEIGHT}" viewBox="{box}">{"".join(plot)}</svg>'
    return _svg(title, HEIGHT, [*parts, clipped, *legend])


def bar_chart(evaluation: Evaluation, title: str) -> str:
    """Each method's final quality, with its confidence interval."""
    metric, left, bottom = evaluation.protocol.metric, 130, _TOP + 30 * len(evaluation.results)
    ticks = _ticks(max(result.intervals[metric][1] for result in evaluation.results), beyond=True)

    def x(quality: float) -> float:
        return left + (WIDTH - 24 - left) * quality / ticks[-1]

    parts = [_text(12, 22, title, weight="600")]
    for tick in ticks:
        parts += [_line(x(tick), _TOP, x(tick), bottom, _GRID), _text(x(tick), bottom + 18, f"{tick:g}", "middle")]
    for row, (result, color) in enumerate(_colored(evaluation)):
        middle, (low, high) = _TOP + 15 + 30 * row, result.intervals[metric]
        parts += [
            _text(left - 8, middle + 4, result.method, "end"),
            _line(left, middle, x(result.of(metric)), middle, color, 18),
            _line(x(low), middle, x(high), middle, _INK, 1.5),
            *(_line(x(end), middle - 4, x(end), middle + 4, _INK, 1.5) for end in (low, high)),
        ]
    return _svg(title, bottom + 32, parts)


def stacked(charts: Sequence[str], title: str) -> str:
    """One picture of several curve charts, one above another."""
    placed = [f'<g transform="translate(0 {HEIGHT * row})">{chart}</g>' for row, chart in enumerate(charts)]
    return _svg(title, HEIGHT * len(charts), placed)


def _first_s(evaluation: Evaluation) -> float:
    """Where the earliest curve begins. Bestsellers need no build, so theirs counts only if it is alone."""
    others = [result for result in evaluation.results if result.method != BASELINE] or evaluation.results
    return min(point.cpu_seconds for result in others for point in result.curve or ())


def _colored(evaluation: Evaluation) -> list[tuple[Result, str]]:
    colors = cycle(_COLORS)
    return [(result, _GRAY if result.method == BASELINE else next(colors)) for result in evaluation.results]


def _ticks(largest: float, beyond: bool = False) -> list[float]:
    """Round numbers from zero up to `largest`, or with `beyond` to the first that is no smaller."""
    largest = largest or 1
    unit = 10.0 ** math.floor(math.log10(largest / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= largest)
    return [step * n for n in range((math.ceil if beyond else math.floor)(largest / step) + 1)]


def _svg(title: str, height: int, parts: Sequence[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        f'role="img" aria-label="{escape(title)}" font-family="system-ui, sans-serif" font-size="12" fill="{_INK}">\n'
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _line(x1: float, y1: float, x2: float, y2: float, color: str, width: float = 1) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{color}" stroke-width="{width}"/>'


def _text(x: float, y: float, words: str, anchor: str = "start", weight: str = "400") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'
