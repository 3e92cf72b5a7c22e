"""Which kernel serves which device."""

from __future__ import annotations

import functools
import warnings
from typing import Protocol

import torch
from torch import Tensor

from . import native, reference
from .parameters import Parameters

NAMES = ("torch", "cpu", "triton", "cuda")


class Kernel(Protocol):
    """Takes checked [B, V] logits with B > 0."""

    def sample(
        self, neutral: Tensor, leading: Tensor, parameters: Parameters, logprobs: bool
    ) -> tuple[Tensor, Tensor | None]: ...

    def contrast(self, neutral: Tensor, leading: Tensor, parameters: Parameters) -> Tensor: ...


class BackendError(RuntimeError):
    def __init__(self, backend: str, reason: str) -> None:
        super().__init__(backend, reason)
        self.backend, self.reason = backend, reason

    def __str__(self) -> str:
        return f"the {self.backend} backend cannot serve: {self.reason}"


@functools.cache
def kernel_for(backend: str, device: torch.device) -> Kernel:
    check_name(backend)
    if backend == "auto":
        return _fastest_available(device)
    try:
        return _load(backend, device)
    except (ImportError, OSError) as error:
        raise BackendError(backend, str(error)) from error


def check_name(backend: str) -> None:
    if backend != "auto" and backend not in NAMES:
        raise ValueError(f"backend must be 'auto', 'torch', 'cpu', 'triton' or 'cuda', not {backend!r}")


def preferred(device: torch.device) -> str:
    """`cuda` replaces `triton` here once it has passed on a GPU and measured faster."""
    return {"cpu": "cpu", "cuda": "triton"}.get(device.type, "torch")


def _fastest_available(device: torch.device) -> Kernel:
    try:
        return kernel_for(preferred(device), device)
    except BackendError as error:
        warnings.warn(f"{error}. Using the much slower torch backend.", RuntimeWarning, stacklevel=2)
        return reference


def _load(backend: str, device: torch.device) -> Kernel:
    if backend == "torch":
        return reference
    if backend == "triton":
        from .triton_backend import launch

        if device.type != "cuda" and not (device.type == "cpu" and launch.INTERPRETED):
            raise BackendError(backend, f"it needs GPU tensors (or TRITON_INTERPRET=1), and these are on {device}")
        return launch
    if device.type != backend:
        raise BackendError(backend, f"it needs {backend} tensors, and these are on {device}")
    if backend == "cpu":
        return native.CpuKernel()
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        raise BackendError(backend, "it needs an NVIDIA GPU of compute capability 8.0 or later")
    return native.CudaKernel()
