"""Puts results in the manual. docs/performance.json holds the last published result of each
case, and the tables and the chart are drawn from it, so a partial run changes only its own rows."""

import json
import re
from collections.abc import Sequence

from driver.bench import PEAK_MEMORY, RECLAIM
from driver.chart import draw_chart
from driver.process import ROOT
from driver.results import CaseResult
from driver.suite import REQUESTS, SHUFFLEFS, Table
from driver.text import duration, limit_text, number, ratio, verdict

PAGE = ROOT / "docs/performance.md"
COLUMNS = ["Case", "shufflefs", "Baseline", "Its time", "Ratio", "Target"]
DAEMON_COLUMNS = {REQUESTS: "Requests a block", PEAK_MEMORY: "Peak MiB", RECLAIM: "Reclaim, s"}


def side_text(result: CaseResult, name: str) -> str:
    side = result["sides"][name]
    others = [label for label in side["figures"] if label not in DAEMON_COLUMNS]
    notes = [f"{number(side['figures'][label])} {label}" for label in others]
    notes += ["one run"] * (len(side["rounds"]) == 1)
    return duration(side["seconds"]) + (f" ({', '.join(notes)})" if notes else "")


def case_rows(result: CaseResult) -> list[dict[str, str]]:
    """A row for each comparison. What would only repeat the row above is left out."""
    rows, shown = [], set()
    for each in result["comparisons"]:
        row = {
            "Baseline": each["against"],
            "Its time": side_text(result, each["against"]),
            "Ratio": ratio(each["ratio"]),
            "Target": verdict(each).replace("MISSED", "**missed**"),
        }
        if each["side"] not in shown:
            shown.add(each["side"])
            figures = result["sides"][each["side"]]["figures"]
            row |= {DAEMON_COLUMNS[k]: number(v) for k, v in figures.items() if k in DAEMON_COLUMNS}
            row["shufflefs"] = side_text(result, each["side"])
            row["Case"] = result["title"] + f" ({each['side']})" * (each["side"] != SHUFFLEFS)
        rows.append(row)
    for limit in result["limits"]:
        if limit["figure"] not in DAEMON_COLUMNS:
            rows.append({"Case": result["title"], "shufflefs": limit_text(limit)})
    return rows


def markdown(results: Sequence[CaseResult]) -> str:
    rows = [row for result in results for row in case_rows(result)]
    columns = [
        name for name in [*COLUMNS, *DAEMON_COLUMNS.values()] if any(r.get(name) for r in rows)
    ]
    lines = [columns, ["---"] * len(columns)]
    lines += [[row.get(name, "").replace("|", r"\|") for name in columns] for row in rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def place_table(page: str, table: Table, results: Sequence[CaseResult]) -> str:
    opening = f"<!-- bench {table.name} -->\n"
    marked = f"{opening}{markdown(results)}<!-- end -->"
    old = re.search(f"{re.escape(opening)}.*?<!-- end -->", page, re.DOTALL)
    if not old:
        return f"{page}\n## {table.title}\n\n{marked}\n"
    return page[: old.start()] + marked + page[old.end() :]


def publish(results: Sequence[CaseResult], tables: Sequence[Table]) -> None:
    record = PAGE.with_suffix(".json")
    earlier: list[CaseResult] = json.loads(record.read_text()) if record.exists() else []
    latest = {result["name"]: result for result in [*earlier, *results]}
    page, charted = PAGE.read_text(), {}
    for table in tables:
        if rows := [latest[case.name] for case in table.cases if case.name in latest]:
            page = place_table(page, table, rows)
            charted[table.title] = rows
    lines = [json.dumps(result) for rows in charted.values() for result in rows]
    record.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    PAGE.write_text(page)
    PAGE.with_suffix(".svg").write_text(draw_chart(charted))
