"""bench/results/<hardware>.json: a section for each benchmark, with its own versions and rows."""

import datetime
import json
import platform
import re
from importlib import metadata
from pathlib import Path

import cpuinfo
import torch

FOLDER = Path(__file__).resolve().with_name("results")
PACKAGES = ("lqcd_kernels", "torch", "triton", "transformers", "flashinfer-python")


def hardware():
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    name = cpuinfo.get_cpu_info().get("brand_raw", platform.machine())
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


def versions():
    installed = {package: list(metadata.distributions(name=package)) for package in PACKAGES}
    return {"python": platform.python_version()} | {
        name: found[0].version for name, found in installed.items() if found
    }


def save(section, rows):
    name = hardware()
    path = FOLDER / f"{re.sub('[^a-z0-9]+', '-', name.lower()).strip('-')}.json"
    results = json.loads(path.read_text()) if path.exists() else {"hardware": name}
    rows = [{key: float(f"{v:.4g}") if isinstance(v, float) else v for key, v in row.items()} for row in rows]
    run = {"date": str(datetime.date.today()), "versions": versions()}
    # A partial run keeps the other rows of the same day and versions.
    if run.items() <= results.get(section, {}).items():
        rows = list({_case(row): row for row in results[section]["rows"] + rows}.values())
    results[section] = {**run, "rows": rows}
    # A line for each row keeps diffs readable.
    text = re.sub(r"\{[^{}]*\}", lambda match: " ".join(match[0].split()), json.dumps(results, indent=1))
    FOLDER.mkdir(exist_ok=True)
    path.write_text(text + "\n")
    return path


def _case(row):
    return tuple(value for key, value in row.items() if isinstance(value, str) or key in ("B", "V", "requests"))
