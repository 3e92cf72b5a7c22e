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


class Numbers(Parameters):
    """Parameters that are known to hold no tensor."""

    __slots__ = ()


def usual_numbers(
    alpha: object, beta: object, temperature: object, top_p: object, top_k: object, seed: object, offset: object
) -> Numbers | None:
    """Passes the usual arguments in one test, a microsecond sooner than their checks; None leaves it to those."""
    if (
        type(alpha) is float and 0.0 <= alpha <= FLOAT_MAX
        and type(beta) is float and 0.0 <= beta <= 1.0
        and type(temperature) is float and 0.0 <= temperature <= FLOAT_MAX
        and type(top_p) is float and FLOAT_TINY <= top_p <= 1.0
        and type(top_k) is int and 0 <= top_k < 2**63
        and type(seed) is int and -(2**63) <= seed < 2**63
        and type(offset) is int and 0 <= offset < 2**63
    ):  # fmt: skip
        return tuple.__new__(Numbers, (alpha, beta, temperature, top_p, top_k, seed, offset))
    return None


def check_logits(neutral: Tensor, leading: Tensor) -> tuple[torch.Size, torch.device]:
    """Returns their shape and device, which cost torch a new object each time that they are asked for."""
    if not (isinstance(neutral, Tensor) and neutral.dtype in DTYPES):
        raise _not_logits("neutral", neutral)
    if not (isinstance(leading, Tensor) and leading.dtype in DTYPES):
        raise _not_logits("leading", leading)
    shape, device = neutral.shape, neutral.device
    if shape != leading.shape:
        raise ValueError(f"neutral and leading differ in shape: {list(shape)} and {list(leading.shape)}")
    if not 1 <= len(shape) <= 2:
        raise ValueError(
            f"logits must have shape [B, V] or [V], not {list(shape)}; for the last step use logits[:, -1]"
        )
    if not 1 <= shape[-1] <= MAX_VOCABULARY:
        raise ValueError(f"the vocabulary must hold 1 to {MAX_VOCABULARY:,} tokens, not {shape[-1]}")
    if device != leading.device:
        raise ValueError(f"neutral and leading are on different devices: {device} and {leading.device}")
    return shape, device


def _not_logits(name: str, value: object) -> TypeError:
    if isinstance(value, Tensor):
        return TypeError(f"{name} logits must be float32, float16 or bfloat16, not {value.dtype}")
    return TypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}")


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
