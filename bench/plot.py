"""Draws a saved run's sampler times beside its JSON file."""

import json

from matplotlib.figure import Figure

from bench.sampler.cases import BATCHES, TARGET_VOCABULARY
from bench.tables import floor

LINES = {
    "eager": "eager PyTorch",
    "compiled_chain": "torch.compile, usual chain",
    "compiled": "torch.compile, our best",
    "flashinfer": "FlashInfer with the contrast",
    "flashinfer_alone": "FlashInfer, one stream",
    "cuda": "lqcd.sample, cuda backend",
    "lqcd": "lqcd.sample",
}


def draw(path):
    results = json.loads(path.read_text())
    rows = results["sampler"]["rows"]
    clock = "graph" if any(row["clock"] == "graph" for row in rows) else "host"
    wanted = {"V": TARGET_VOCABULARY, "logits": "realistic", "mode": "plain", "clock": clock}
    figure = Figure(figsize=(9.5, 4), layout="constrained")
    for axes, dtype in zip(figure.subplots(1, 2, sharey=True), ("bfloat16", "float32"), strict=True):
        chosen = [row for row in rows if (wanted | {"dtype": dtype}).items() <= row.items() and row["B"] in BATCHES]
        for name, label in LINES.items():
            if points := [(row["B"], row[f"{name}_us"]) for row in chosen if f"{name}_us" in row]:
                axes.loglog(*zip(*points, strict=True), "o-", label=label, linewidth=3 if name == "lqcd" else 1.5)
        axes.loglog([row["B"] for row in chosen], list(map(floor, chosen)), "k:", label="one read of the logits")
        axes.set(title=dtype, xlabel="batch size", xticks=BATCHES, xticklabels=BATCHES)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("microseconds a call")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(f"{results['hardware']}; V = {TARGET_VOCABULARY:,}, realistic logits")
    figure.savefig(path.with_suffix(".png"), dpi=100)
    return path.with_suffix(".png")
