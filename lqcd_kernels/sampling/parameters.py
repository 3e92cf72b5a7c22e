"""What every backend is given, and the checks that come first."""

from __future__ import annotations

from numbers import Integral, Real
from typing import NamedTuple

import torch
from torch import Tensor

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
MAX_VOCABULARY = 1 << 24  # float32 counts are exact up to here
FLOAT_MAX = torch.finfo(torch.float32).max
FLOAT_TINY = torch.finfo(torch.float32).tiny

# Each parameter's closed range, and how an error words it.
_RANGES: dict[str, tuple[float, float, str]] = {
    "alpha": (0.0, FLOAT_MAX, "a finite number >= 0"),
    "beta": (0.0, 1.0, "a number from 0 to 1"),
    "temperature": (0.0, FLOAT_MAX, "a finite number >= 0"),
    "top_p": (FLOAT_TINY, 1.0, "a number above 0 and at most 1"),
    "top_k": (0, 2**63 - 1, "an integer >= 0"),
    "seed": (-(2**63), 2**64 - 1, "an integer that fits in 64 bits"),
    "offset": (0, 2**63 - 1, "an integer >= 0"),
}


class Parameters(NamedTuple):
    """Checked values. A tensor is float32 or int64, on the logits' device, and has shape [] or [B]."""

    alpha: float | Tensor
    beta: float | Tensor
    temperature: float | Tensor = 1.0
    top_p: float | Tensor = 1.0
    top_k: int | Tensor = 0
    seed: int | Tensor = 0
    offset: int | Tensor = 0

    @property
    def seed_per_row(self) -> bool:
        return isinstance(self.seed, Tensor) and self.seed.ndim == 1


def check_logits(neutral: Tensor, leading: Tensor) -> None:
    for name, logits in (("neutral", neutral), ("leading", leading)):
        if not isinstance(logits, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor, not {type(logits).__name__}")
        if logits.dtype not in DTYPES:
            raise TypeError(f"{name} logits must be float32, float16 or bfloat16, not {logits.dtype}")
    shape = neutral.shape
    if shape != leading.shape:
        raise ValueError(f"neutral and leading differ in shape: {list(shape)} and {list(leading.shape)}")
    if not 1 <= len(shape) <= 2:
        raise ValueError(
            f"logits must have shape [B, V] or [V], not {list(shape)}; for the last step use logits[:, -1]"
        )
    if not 1 <= shape[-1] <= MAX_VOCABULARY:
        raise ValueError(f"the vocabulary must hold 1 to {MAX_VOCABULARY:,} tokens, not {shape[-1]}")
    if neutral.device != leading.device:
        raise ValueError(f"neutral and leading are on different devices: {neutral.device} and {leading.device}")


def check_real(name: str, value: float | Tensor, logits: Tensor | None = None) -> float | Tensor:
    """`logits` is the [B, V] batch that a per-row tensor has to match; without it only numbers pass."""
    low, high, expected = _RANGES[name]
    if type(value) is not float:
        if logits is not None and isinstance(value, Tensor):
            return _check_per_row(name, value, logits, torch.float32)
        if not isinstance(value, (int, float, Real)):
            raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")
    if not low <= value <= high:
        if 0 < value < low:  # a top_p too small for float32 keeps the best token, as any tiny one does
            return low
        raise ValueError(f"{name} must be {expected}, not {value}")
    return float(value)


def check_integer(name: str, value: int | Tensor, logits: Tensor | None = None) -> int | Tensor:
    low, high, expected = _RANGES[name]
    if type(value) is not int:
        if logits is not None and isinstance(value, Tensor):
            return _check_per_row(name, value, logits, torch.int64)
        if not isinstance(value, (int, Integral)):
            raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")
        value = int(value)
    if not low <= value <= high:
        raise ValueError(f"{name} must be {expected}, not {value}")
    return value - 2**64 if value >= 2**63 else value


def _check_per_row(name: str, values: Tensor, logits: Tensor, dtype: torch.dtype) -> Tensor:
    if values.is_complex() or (values.is_floating_point() and not dtype.is_floating_point):
        kind = "real numbers" if dtype.is_floating_point else "integers"
        raise TypeError(f"a {name} tensor must hold {kind}, not {values.dtype}")
    if values.ndim > 1 or (values.ndim == 1 and values.shape[0] != logits.shape[0]):
        raise ValueError(f"{name} has shape {list(values.shape)}, but the batch has {logits.shape[0]} rows")
    if values.device != logits.device:
        raise ValueError(f"{name} is on {values.device}, but the logits are on {logits.device}")
    return values if values.dtype == dtype else values.to(dtype)
