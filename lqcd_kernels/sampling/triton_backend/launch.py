"""Shapes the launches of the Triton kernels."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch
import triton
from torch import Tensor

from ..parameters import Parameters
from . import kernels
from .passes import SCAN

INTERPRETED = not isinstance(kernels.draw, triton.JITFunction)
_SEEDS = 2 + 2 * Parameters._fields.index("seed")  # where _flatten puts the array of seeds
_MAX_SHIFT = 7  # tiles start on a 16-byte boundary, up to this many tokens before the row
_REGISTERS = {} if torch.version.hip else {"maxnreg": 255}  # left alone, ptxas stops at 128 and spills


def sample(neutral: Tensor, leading: Tensor, parameters: Parameters, logprobs: bool) -> tuple[Tensor, Tensor | None]:
    rows, device = neutral.shape[0], neutral.device
    tokens = torch.empty(rows, dtype=torch.int64, device=device)
    logprob = torch.empty(rows, dtype=torch.float32, device=device)
    # Enough programs to fill the GPU if every head is wide. A row with a narrow head uses only its first.
    parts = min(kernels.MAX_PARTS.value, -(-_programs_at_once(device) // rows))
    values = _flatten(parameters)
    if values[_SEEDS] is None:
        values[_SEEDS] = tokens  # any int64 pointer; it is not read
    else:
        values[0] |= 1 << 7
    with _launching_on(device):
        arguments, options, _ = _find_peaks(neutral, leading)
        kernels.draw[rows, parts](*arguments, tokens, logprob, *values, **options, **_REGISTERS)
    return tokens, logprob if logprobs else None


def contrast(neutral: Tensor, leading: Tensor, parameters: Parameters) -> Tensor:
    z = torch.empty(neutral.shape, dtype=torch.float32, device=neutral.device)
    with _launching_on(neutral.device):
        arguments, options, blocks = _find_peaks(neutral, leading)
        kernels.write_contrast[neutral.shape[0], blocks](*arguments, z, *_flatten(parameters[:2]), **options)
    return z


def _find_peaks(neutral: Tensor, leading: Tensor) -> tuple[tuple[Any, ...], dict[str, Any], int]:
    """Makes the first launch. Returns the second's first arguments, its options, and the blocks in a row."""
    rows, vocabulary = neutral.shape
    tile = 512 if vocabulary <= 1 << 19 else 2048  # one program holds all of a row's peaks in registers
    tile_count = -(-(vocabulary + _MAX_SHIFT) // tile)
    blocks = -(-tile_count * tile // SCAN.value)
    scratch = torch.empty((rows, kernels.PEAKS.value + 3 * tile_count), dtype=torch.int32, device=neutral.device)
    strides = neutral.stride()
    layout = {"TILE": tile, "UNIT_STRIDE": int(strides[1] == 1)}
    kernels.tile_peaks[(rows * blocks,)](neutral, *strides, vocabulary, scratch, tile_count, **layout, num_warps=4)
    # Fused multiply-add would round z differently from the other backends.
    options = {**layout, "MAX_TILES": 1 << (tile_count - 1).bit_length(), "num_warps": 8, "enable_fp_fusion": False}
    return (neutral, *strides, leading, *leading.stride(), vocabulary, scratch, tile_count), options, blocks


def _flatten(values: Sequence[float | int | Tensor]) -> list[Any]:
    """A bit mask of the parameters that vary by row, then a (number, array) pair for each."""
    per_row = 0
    pairs: list[Any] = []
    for index, value in enumerate(values):
        if isinstance(value, (float, int)):
            pairs += value, None
        else:
            pairs += 0, value.contiguous()
            per_row |= value.ndim << index
    return [per_row, *pairs]


@functools.cache
def _programs_at_once(device: torch.device) -> int:
    return 2 * torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 8


def _launching_on(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    if INTERPRETED:
        import numpy

        return numpy.errstate(all="ignore")  # the kernels rely on IEEE infinities, which numpy warns about
    return torch.cuda._DeviceGuard(device.index)
