"""`sample` and `contrast`: check the arguments, then hand them to a backend."""

from __future__ import annotations

from typing import Literal, overload

import torch
from torch import Tensor

from . import traced
from .backends import check_name, kernel_for
from .noise import fresh_seed
from .parameters import Parameters, check_integer, check_logits, check_real, usual_numbers


@overload
def sample(
    neutral: Tensor,
    leading: Tensor,
    *,
    alpha: float | Tensor = ...,
    beta: float | Tensor = ...,
    temperature: float | Tensor = ...,
    top_k: int | Tensor = ...,
    top_p: float | Tensor = ...,
    seed: int | Tensor | None = ...,
    offset: int | Tensor = ...,
    return_logprobs: Literal[False] = ...,
    backend: str = ...,
) -> Tensor: ...


@overload
def sample(
    neutral: Tensor,
    leading: Tensor,
    *,
    alpha: float | Tensor = ...,
    beta: float | Tensor = ...,
    temperature: float | Tensor = ...,
    top_k: int | Tensor = ...,
    top_p: float | Tensor = ...,
    seed: int | Tensor | None = ...,
    offset: int | Tensor = ...,
    return_logprobs: Literal[True],
    backend: str = ...,
) -> tuple[Tensor, Tensor]: ...


def sample(
    neutral: Tensor,
    leading: Tensor,
    *,
    alpha: float | Tensor = 0.1,
    beta: float | Tensor = 0.1,
    temperature: float | Tensor = 1.0,
    top_k: int | Tensor = 0,
    top_p: float | Tensor = 1.0,
    seed: int | Tensor | None = None,
    offset: int | Tensor = 0,
    return_logprobs: bool = False,
    backend: str = "auto",
) -> Tensor | tuple[Tensor, Tensor]:
    """Draw one token a row from `(1 + alpha) * neutral - alpha * leading`, among those that `neutral` finds plausible.

    Args:
        neutral, leading: logits of shape [B, V] or [V], in float32, float16 or bfloat16, with any strides.
        alpha: the weight of the contrast. Like the next six, a number or a [B] tensor.
        beta: a token is plausible if its neutral probability is at least `beta` times the highest.
        temperature: 0 is greedy.
        top_k, top_p: applied in this order after the temperature; 0 and 1 turn them off. Ties at the boundary stay.
        seed: an int for the batch, a [B] tensor for draws that follow their row, or None for torch's generator.
        offset: the step counter. With a fixed seed, advance it for each token.
        return_logprobs: also return each token's float32 log-probability under the distribution it was drawn from.
        backend: "auto", "torch", "cpu", "triton" or "cuda".

    Returns:
        int64 tokens of shape [B] (or [] for [V] logits), with -1 for an invalid row; or (tokens, logprobs).
    """
    shape, device = check_logits(neutral, leading)
    single = len(shape) == 1
    if single:
        neutral, leading = neutral[None], leading[None]
    compiling = torch.compiler.is_compiling()
    if seed is None:
        seed = 0 if isinstance(temperature, (float, int)) and temperature == 0 else fresh_seed(device)
    usual = None if compiling else usual_numbers(alpha, beta, temperature, top_p, top_k, seed, offset)
    parameters = usual or Parameters(
        check_real("alpha", alpha, neutral),
        check_real("beta", beta, neutral),
        check_real("temperature", temperature, neutral),
        check_real("top_p", top_p, neutral),
        check_integer("top_k", top_k, neutral),
        check_integer("seed", seed, neutral),
        check_integer("offset", offset, neutral),
    )
    logprobs: Tensor | None
    if shape[0] == 0:
        check_name(backend)
        tokens, logprobs = neutral.new_empty(0, dtype=torch.int64), neutral.new_empty(0, dtype=torch.float32)
    elif compiling:
        tokens, logprobs = traced.sample(neutral, leading, parameters, backend)
    else:
        tokens, logprobs = kernel_for(backend, device).sample(neutral, leading, parameters, return_logprobs)
    if not return_logprobs:
        return tokens[0] if single else tokens
    assert logprobs is not None
    return (tokens[0], logprobs[0]) if single else (tokens, logprobs)


def contrast(
    neutral: Tensor,
    leading: Tensor,
    *,
    alpha: float | Tensor = 0.1,
    beta: float | Tensor = 0.1,
    backend: str = "auto",
) -> Tensor:
    """The float32 logits that `sample` draws from: -inf for implausible tokens, and NaN throughout an invalid row."""
    check_logits(neutral, leading)
    if neutral.ndim == 1:
        return contrast(neutral[None], leading[None], alpha=alpha, beta=beta, backend=backend)[0]
    parameters = Parameters(check_real("alpha", alpha, neutral), check_real("beta", beta, neutral))
    if neutral.shape[0] == 0:
        check_name(backend)
        return neutral.new_empty(neutral.shape, dtype=torch.float32)
    if torch.compiler.is_compiling():
        return traced.contrast(neutral, leading, parameters, backend)
    return kernel_for(backend, neutral.device).contrast(neutral, leading, parameters)
