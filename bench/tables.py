"""Rows of figures as Markdown tables of ratios. `python -m bench.tables FILE` prints those of a saved run."""

import json
import sys
from math import inf
from pathlib import Path

from bench.sampler.peers import FLOORS

PEERS = ("eager", "compiled_chain", "compiled", "flashinfer", "flashinfer_alone", "cuda")
GENERATE_FIGURES = ("first_token_s", "per_token_ms", "tokens_per_s", "kv_MB", "peak_MB")


def floor(row):
    return min(row.get(f"{name}_us", inf) for name in FLOORS)


def render(section, rows):
    return _markdown({"sampler": _sampler, "generate": _generate}.get(section, iter)(rows))


def _sampler(rows):
    for row in rows:
        if (ours := row.get("lqcd_us")) and floor(row) < inf:
            case = {key: row[key] for key in ("B", "V", "dtype", "logits", "mode", "clock")}
            speedups = {f"{peer} / lqcd": row[f"{peer}_us"] / ours for peer in PEERS if f"{peer}_us" in row}
            filters = {"lqcd / unfiltered": ours / row["unfiltered_us"]} if "unfiltered_us" in row else {}
            scratch = {"scratch bytes": row["lqcd_scratch_bytes"]} if "lqcd_scratch_bytes" in row else {}
            yield {**case, "lqcd µs": ours, "lqcd / floor": ours / floor(row), **speedups, **filters, **scratch}


def _generate(rows):
    plain_kv = {(row["model"], row["B"]): row["kv_MB"] for row in rows if row["method"] == "plain"}
    for row in sorted(rows, key=lambda row: (row["model"], row["B"])):
        base = plain_kv.get((row["model"], row["B"]))
        yield {
            **{key: row[key] for key in ("model", "B", "method")},
            "time / plain": row["time_ratio"],
            "its range": f"{row['lowest_ratio']:.2f}-{row['highest_ratio']:.2f}",
            "KV / plain": row["kv_MB"] and base and row["kv_MB"] / base,
            **{key.replace("_", " "): row[key] for key in GENERATE_FIGURES},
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
