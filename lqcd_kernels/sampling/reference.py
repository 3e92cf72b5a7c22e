"""The `torch` backend: the rule step by step, on any device and with no host sync."""

from __future__ import annotations

from math import inf, nan

import torch
from torch import Tensor

from .noise import gumbel
from .parameters import FLOAT_MAX, Parameters


def sample(neutral: Tensor, leading: Tensor, parameters: Parameters, logprobs: bool) -> tuple[Tensor, Tensor | None]:
    rows, vocabulary = neutral.shape
    z = contrast(neutral, leading, parameters)
    temperature, top_p, top_k, seed, offset = (_column(value, z) for value in parameters[2:])
    valid = ~z[:, :1].isnan() & (temperature >= 0) & (temperature < inf) & (top_k >= 0) & (top_p > 0) & (top_p <= 1)
    valid &= offset >= 0

    scores = truncate(z.nan_to_num(0.0, neginf=-inf), parameters)
    stream = torch.arange(rows, device=z.device)[:, None] * (not parameters.seed_per_row)
    noise = gumbel(torch.arange(vocabulary, device=z.device), stream, seed, offset)
    tokens = (scores + noise).argmax(-1, keepdim=True)
    logprob = scores.log_softmax(-1).gather(-1, tokens).where(valid, nan)[:, 0] if logprobs else None
    return tokens.where(valid, -1)[:, 0], logprob


def contrast(neutral: Tensor, leading: Tensor, parameters: Parameters) -> Tensor:
    neutral = neutral.detach().float()
    alpha, beta = _column(parameters.alpha, neutral), _column(parameters.beta, neutral)
    z = blend(neutral, leading, alpha).where(head(neutral, beta), -inf)
    valid = neutral.amax(-1, keepdim=True).isfinite() & (z.amax(-1, keepdim=True) < inf)
    return z.where(valid & (alpha >= 0) & (alpha < inf) & (beta >= 0) & (beta <= 1), nan).contiguous()


def head(neutral: Tensor, beta: float | Tensor) -> Tensor:
    """Which tokens the float32 neutral logits find plausible."""
    beta = _column(beta, neutral)
    # Rounding a float64 logarithm gives every backend the same cutoff. Apple's GPUs have no float64.
    log_beta = beta.log() if beta.is_mps else beta.double().log().float()
    return (neutral > -inf) & (neutral >= neutral.amax(-1, keepdim=True) + log_beta)


def blend(neutral: Tensor, leading: Tensor, alpha: float | Tensor) -> Tensor:
    """z for every token; +inf where the leading logit would make the row invalid."""
    leading, alpha = leading.detach().float(), _column(alpha, neutral)
    z = (neutral + alpha * (neutral - leading)).clamp(-FLOAT_MAX, FLOAT_MAX).where(leading < inf, inf)
    return neutral.where((alpha == 0) | (leading == -inf) | (neutral == -inf), z)


def truncate(z: Tensor, parameters: Parameters) -> Tensor:
    """Log-probabilities, up to a constant, after temperature, top-k and top-p."""
    temperature, top_p, top_k = (_column(value, z) for value in parameters[2:5])
    vocabulary = z.shape[-1]
    best, best_token = z.max(-1, keepdim=True)
    scores = (z - best) * temperature.reciprocal().clamp(max=FLOAT_MAX)

    if any(isinstance(value, Tensor) for value in parameters[3:5]) or parameters.top_k or parameters.top_p < 1:
        # Both filters end at a value of z and keep whatever reaches it, so ties all stay.
        ranked, order = z.sort(-1, descending=True)
        last = (top_k.where(top_k > 0, vocabulary).clamp(max=vocabulary) - 1).expand_as(best)
        in_top_k = ranked >= ranked.gather(-1, last)
        mass = scores.gather(-1, order).exp().where(in_top_k, 0).cumsum(-1)
        last_in_top_p = (mass < top_p * mass[:, -1:]).sum(-1, keepdim=True)
        last = last.where(top_p >= 1, last.minimum(last_in_top_p))
        scores = scores.where(z >= ranked.gather(-1, last), -inf)

    return scores.where((temperature != 0) | (torch.arange(vocabulary, device=z.device) == best_token), -inf)


def _column(value: float | int | Tensor, like: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach().reshape(-1, 1)
    return like.new_full((1, 1), value, dtype=torch.float32 if isinstance(value, float) else torch.int64)
