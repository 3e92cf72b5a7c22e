"""Rows of figures as Markdown tables of ratios. `python -m bench.tables FILE` prints those of a saved run."""

import json
import sys
from math import inf
from pathlib import Path

from bench.sampler.peers import FLOORS

PEERS = ("eager", "compiled_chain", "compiled", "flashinfer", "flashinfer_alone", "cuda")
GENERATE_FIGURES = ("total_s", "first_token_s", "per_token_ms", "tokens_per_s", "kv_MB", "peak_MB")


def floor(row):
    return min(row.get(f"{name}_us", inf) for name in FLOORS)


def render(section, rows):
    return _markdown({"sampler": _sampler, "generate": _generate}[section](rows))


def _sampler(rows):
    for row in rows:
        if ours := row.get("lqcd_us"):
            case = {key: row[key] for key in ("B", "V", "dtype", "logits", "mode", "clock")}
            speedups = {f"{peer} / lqcd": row[f"{peer}_us"] / ours for peer in PEERS if f"{peer}_us" in row}
            scratch = {"scratch bytes": row["lqcd_scratch_bytes"]} if "lqcd_scratch_bytes" in row else {}
            yield {**case, "lqcd µs": ours, "lqcd / floor": ours / floor(row), **speedups, **scratch}


def _generate(rows):
    plain = {(row["model"], row["B"]): row for row in rows if row["method"] == "plain"}
    for row in rows:
        base = plain.get((row["model"], row["B"]), {})
        ratios = {"time / plain": "total_s", "KV / plain": "kv_MB"}
        yield {
            **{key: row[key] for key in ("model", "B", "method")},
            **{title: row[key] / base[key] for title, key in ratios.items() if row.get(key) and base.get(key)},
            **{key.replace("_", " "): row.get(key) for key in GENERATE_FIGURES},
        }


def _markdown(rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
        return "" if value is None else f"{value:,}" if isinstance(value, int) else value

    rows = list(rows)
    titles = list(dict.fromkeys(title for row in rows for title in row))
    lines = [titles, ["---"] * len(titles), *([cell(row.get(title)) for title in titles] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.rjust, line, widths))} |" for line in lines)


if __name__ == "__main__":
    results = json.loads(Path(sys.argv[1]).read_text())
    print(results.pop("hardware"))
    for section, run in results.items():
        print(f"\n{section}\n\n{render(section, run['rows'])}")
