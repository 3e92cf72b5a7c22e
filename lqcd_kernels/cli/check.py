"""`lqcd check`: which backends work on this machine, and the versions in use."""

from __future__ import annotations

import argparse
import platform
from importlib import metadata
from typing import Any

import torch

from .. import __version__
from ..sampling import contrast, sample
from ..sampling.backends import NAMES, BackendError, kernel_for, preferred
from ..sampling.native import CpuKernel, CudaKernel
from ..sampling.parameters import DTYPES

_PACKAGES = ("torch", "triton", "transformers", "flash-attn", "vllm")
_SETTINGS: tuple[dict[str, Any], ...] = (
    {},
    {"temperature": 0.0},
    {"top_k": 20, "top_p": 0.9},
    {"beta": 0.0},
    {"beta": 0.0, "top_k": 50, "top_p": 0.9},
)


def add_parser(subparsers: Any) -> argparse.ArgumentParser:
    summary = "list the backends, check each against the reference, and print versions"
    parser: argparse.ArgumentParser = subparsers.add_parser("check", help=summary, description=summary)
    return parser


def run(args: argparse.Namespace) -> int:
    """Fails only if a backend that is present gives wrong results."""
    print(f"lqcd_kernels {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    print(", ".join(f"{name} {_version(name)}" for name in _PACKAGES))
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    print("GPUs:", ", ".join(torch.cuda.get_device_name(gpu) for gpu in gpus) or "none", end="\n\n")
    cpu = torch.device("cpu")
    failed = False
    for backend in NAMES:
        for device in {"torch": [cpu, *gpus], "cpu": [cpu]}.get(backend, gpus or [cpu]):
            verdict = _verdict(backend, device)
            failed |= verdict.startswith("FAILED")
            print(f"{backend:<7} {device!s:<7} {verdict}", flush=True)
    return int(failed)


def _verdict(backend: str, device: torch.device) -> str:
    if (backend, device.type) == ("cuda", "cpu"):
        return f"unavailable: there is no GPU, and {_state_of_cuda_library()}"
    try:
        kernel = kernel_for(backend, device)
    except BackendError as error:
        return f"unavailable: {error.reason}"
    if (backend, device.type) == ("torch", "cpu"):
        return "ok: the reference"
    try:
        _compare_with_reference(backend, device)
    except Exception as error:  # whatever a kernel or its compiler raises is the finding
        return f"FAILED: {' '.join(str(error).split())[:300]}"
    notes = ["matches the reference"]
    if isinstance(kernel, CpuKernel):
        notes.append(f"uses {kernel.instruction_sets[kernel.variant]}")
    if backend == preferred(device):
        notes.append("chosen by auto")
    return f"ok: {', '.join(notes)}"


def _state_of_cuda_library() -> str:
    """An image is often built on a machine with no GPU, to run on one that has."""
    try:
        CudaKernel()
    except (ImportError, OSError) as error:
        return str(error)
    return "its library is built"


def _compare_with_reference(backend: str, device: torch.device) -> None:
    generator = torch.Generator().manual_seed(0)
    logits = 4 * torch.randn(2, 3, 20011, generator=generator)
    logits[0, -1, 7] = torch.nan
    for dtype in DTYPES:
        pair, moved = logits.to(dtype), logits.to(device, dtype)
        expected = contrast(*pair, backend="torch")
        torch.testing.assert_close(contrast(*moved, backend=backend).cpu(), expected, equal_nan=True)
        for settings in _SETTINGS:
            wanted = sample(*pair, **settings, seed=1, return_logprobs=True, backend="torch")
            drawn = sample(*moved, **settings, seed=1, return_logprobs=True, backend=backend)
            torch.testing.assert_close(drawn, wanted, rtol=0, atol=1e-3, equal_nan=True, check_device=False)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
