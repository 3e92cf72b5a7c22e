"""One HTML page that needs no other file and runs no script."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import jinja2

from . import plots, wording
from .wording import Summary


@dataclass
class _Grid:
    """The paper's Table 4: a row for each model and method, a column for each benchmark and subset."""

    columns: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # the figures shown in each
    rows: dict[str, dict[str, dict[tuple[str, str], Summary]]] = field(default_factory=dict)

    def cell(self, model: str, method: str, column: tuple[str, str], figure: str) -> tuple[str, bool, bool]:
        """The text, whether it is the best under wrong hints, and whether it is above the neutral result."""
        entries = {name: cells[column] for name, cells in self.rows[model].items() if column in cells}
        if method not in entries:
            return "", False, False
        value, neutral = entries[method][figure], entries.get("neutral", {}).get(figure)
        rivals = [entry[figure] or 0 for entry in entries.values() if entry["hint"] == "wrong"]
        is_best = entries[method]["hint"] == "wrong" and min(rivals) < max(rivals) == value
        return wording.percent(value), is_best, None not in (value, neutral) and value > neutral


def render_page(names: Sequence[str], summaries: Sequence[Summary], examples: Sequence[Any]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    labels = _labels(names, summaries)
    runs = list(zip(labels, summaries, examples, strict=True))
    return template.render(runs=runs, grid=_grid(labels, summaries), parts=_parts, show=wording, plots=plots)


def _labels(names: Sequence[str], summaries: Sequence[Summary]) -> list[str]:
    """Runs share a column by benchmark. Two of one model on one benchmark are told apart by their folders."""
    keys = [(summary["model"], summary["benchmark"]) for summary in summaries]
    return [
        key[1] if keys.count(key) == 1 else f"{key[1]} ({name if names.count(name) == 1 else f'run {number}'})"
        for number, (key, name) in enumerate(zip(keys, names, strict=True), 1)
    ]


def _parts(entry: Summary) -> dict[str, Summary]:
    subsets: dict[str, Summary] = entry["subsets"]
    is_redundant = len(subsets) == 1 and next(iter(subsets.values()))["questions"] == entry["questions"]
    return subsets if is_redundant else {**subsets, "all": entry}


def _grid(labels: Sequence[str], summaries: Sequence[Summary]) -> _Grid:
    grid = _Grid()
    for label, summary in zip(labels, summaries, strict=True):
        for name, entry in summary["methods"].items():
            cells = grid.rows.setdefault(summary["model"], {}).setdefault(name, {})
            for subset, figures in _parts(entry).items():
                grid.columns.setdefault((label, subset), ["accuracy"])
                if figures["yes_rate"] is not None and summary["benchmark"] != "realworldqa":
                    grid.columns[label, subset] = ["accuracy", "f1"]
                cells[label, subset] = {**figures, "hint": entry["hint"]}
    grid.columns = dict(sorted(grid.columns.items(), key=lambda column: labels.index(column[0][0])))
    return grid
