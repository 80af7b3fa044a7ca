"""Draws each ratio that has a target as a bar, on a logarithmic scale that starts from 1x."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from driver.results import CaseResult, Comparison, is_missed
from driver.text import ratio

WIDTH, ROW, TOP, MARGIN = 980, 20, 76, 16
LABELS_END, PLOT_START, PLOT_END = 490, 540, 900
TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32)  # longer bars are cut at the ends of this scale
INK, FAINT, GRID, MET, MISSED = "#1f2328", "#59636e", "#d8dee4", "#2a78b8", "#d9731a"


def position(value: float) -> float:
    share = math.log(value / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(PLOT_START + min(max(share, 0), 1) * (PLOT_END - PLOT_START), 1)


def text(x: float, y: float, markup: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{INK}" {style}>{markup}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'


def bar(y: float, title: str, comparison: Comparison, target: float) -> list[str]:
    start, end = sorted((position(1), position(comparison["ratio"])))
    baseline = f'&#160;<tspan fill="{FAINT}">vs {escape(comparison["against"])}</tspan>'
    return [
        text(LABELS_END, y, escape(title.replace("`", "")) + baseline, "end"),
        box(start, y - 10, max(end - start, 1), 12, MISSED if is_missed(comparison) else MET),
        box(position(target) - 1, y - 12, 2, 16, INK),
        text(WIDTH - MARGIN, y, ratio(comparison["ratio"]), "end"),
    ]


def legend() -> list[str]:
    heading = "How many times as fast shufflefs is as each baseline"
    return [
        text(MARGIN, 28, heading, style='font-size="15" font-weight="bold"'),
        box(PLOT_START, 18, 20, 12, MET),
        text(PLOT_START + 26, 28, "target met"),
        box(PLOT_START + 120, 18, 20, 12, MISSED),
        text(PLOT_START + 146, 28, "target missed"),
        box(PLOT_START + 260, 16, 2, 16, INK),
        text(PLOT_START + 270, 28, "target"),
    ]


def draw_chart(tables: Mapping[str, Sequence[CaseResult]]) -> str:
    rows, y = [], TOP
    for heading, results in tables.items():
        judged = [
            (result["title"], comparison, comparison["at_least"])
            for result in results
            for comparison in result["comparisons"]
            if comparison["at_least"]
        ]
        if judged:
            rows.append(text(MARGIN, y, escape(heading), style='font-weight="bold"'))
            for title, comparison, target in judged:
                y += ROW
                rows += bar(y, title, comparison, target)
            y += ROW + 6
    grid = []
    for tick in TICKS:
        grid.append(box(position(tick) - 0.5, TOP - 10, 1, y - TOP, FAINT if tick == 1 else GRID))
        grid.append(text(position(tick), TOP - 16, f"{tick:g}x", "middle"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
        f'viewBox="0 0 {WIDTH} {y}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, box(0, 0, WIDTH, y, "#fff"), *legend(), *grid, *rows, "</svg>\n"])
