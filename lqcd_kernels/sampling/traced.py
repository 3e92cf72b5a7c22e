"""The sampler as operators for torch.compile. Eager calls skip them, as they cost more than the kernel."""

from __future__ import annotations

import torch
from torch import Tensor

from .backends import check_name, kernel_for
from .parameters import Parameters


def sample(neutral: Tensor, leading: Tensor, parameters: Parameters, backend: str) -> tuple[Tensor, Tensor]:
    check_name(backend)
    values = [_as_tensor(value, neutral, index < 4) for index, value in enumerate(parameters)]
    tokens, logprobs = _sample(neutral.detach(), leading.detach(), values, backend)
    return tokens, logprobs


def contrast(neutral: Tensor, leading: Tensor, parameters: Parameters, backend: str) -> Tensor:
    check_name(backend)
    values = [_as_tensor(value, neutral, True) for value in parameters[:2]]
    z: Tensor = _contrast(neutral.detach(), leading.detach(), values, backend)
    return z


def _as_tensor(value: float | int | Tensor, like: Tensor, real: bool) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach()
    # Arithmetic keeps a number symbolic. Handed to an operator, each new value would compile a new graph.
    return like.new_ones((), dtype=torch.float32 if real else torch.int64) * value


@torch.library.custom_op("lqcd::sample", mutates_args=())
def _sample(neutral: Tensor, leading: Tensor, values: list[Tensor], backend: str) -> tuple[Tensor, Tensor]:
    tokens, logprobs = kernel_for(backend, neutral.device).sample(neutral, leading, Parameters(*values), True)
    assert logprobs is not None
    return tokens, logprobs


@_sample.register_fake
def _(neutral: Tensor, leading: Tensor, values: list[Tensor], backend: str) -> tuple[Tensor, Tensor]:
    rows = neutral.shape[0]
    return neutral.new_empty(rows, dtype=torch.int64), neutral.new_empty(rows, dtype=torch.float32)


@torch.library.custom_op("lqcd::contrast", mutates_args=())
def _contrast(neutral: Tensor, leading: Tensor, values: list[Tensor], backend: str) -> Tensor:
    return kernel_for(backend, neutral.device).contrast(neutral, leading, Parameters(*values))


@_contrast.register_fake
def _(neutral: Tensor, leading: Tensor, values: list[Tensor], backend: str) -> Tensor:
    return neutral.new_empty(neutral.shape, dtype=torch.float32)
