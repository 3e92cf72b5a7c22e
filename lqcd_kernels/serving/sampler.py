"""Inside vLLM's sampler: draws the next token of every pair in one call, and forces it on both members."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from vllm import SamplingParams
from vllm.config import VllmConfig
from vllm.model_executor.layers.utils import apply_penalties
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, LogitsProcessor, LogitsProcRequestState

from ..sampling import contrast, sample
from .members import member_of
from .support import check_request

_ORDINARY, _NEUTRAL, _LEADING = 0, 1, 2
_ROLE_BITS = {"neutral": _NEUTRAL, "leading": _LEADING, "alone": _NEUTRAL | _LEADING}
_NO_PENALTIES = np.array([[0], [0], [1]], np.float32)


class PairSampler(LogitsProcessor):
    """Everything that decides the work is on the host, so a step never waits for the device."""

    def __init__(self, vllm_config: VllmConfig, req_states: LogitsProcRequestState) -> None:
        self._requests = req_states
        slots = req_states.max_num_reqs
        self._roles = np.zeros(slots, np.int8)
        self._pairs = np.zeros(slots, np.int64)
        self._integers = np.zeros((2, slots), np.int64)
        self._reals = np.zeros((4, slots), np.float32)
        self._penalties = np.zeros((3, slots), np.float32)

    @classmethod
    def validate_params(cls, sampling_params: SamplingParams) -> None:
        if member_of(sampling_params) is not None:
            check_request(sampling_params, also_supported="extra_args")

    def add_request(self, req_idx: int, sampling_params: SamplingParams) -> bool:
        member = member_of(sampling_params)
        self._roles[req_idx] = _ORDINARY if member is None else _ROLE_BITS[member.role]
        if member is None:
            return False
        self._pairs[req_idx] = member.pair
        self._integers[:, req_idx] = member.top_k, member.seed
        self._reals[:, req_idx] = member.alpha, member.beta, member.temperature, member.top_p
        self._penalties[:, req_idx] = member.presence_penalty, member.frequency_penalty, member.repetition_penalty
        return True

    def apply(self, logits: Tensor, ctx: LogitsContext) -> Tensor:
        neutral_rows, leading_rows = self._match(ctx)
        if not len(neutral_rows):
            return logits
        slots, lengths = ctx.idx_mapping_np[neutral_rows], ctx.seq_lens_upper_bound_np[neutral_rows]
        steps = lengths - self._requests.prompt_len.np[slots]
        integers = self._upload(np.vstack([neutral_rows, leading_rows, steps, self._integers[:, slots]]))
        rows, (offset, top_k, seed) = integers[:2], integers[2:]
        alpha, beta, temperature, top_p = self._upload(self._reals[:, slots])
        neutral, leading = logits[rows]
        if (self._penalties[:, slots] != _NO_PENALTIES).any():
            neutral = leading = self._penalize(contrast(neutral, leading, alpha=alpha, beta=beta), slots, lengths)
            alpha = beta = torch.zeros_like(alpha)
        tokens = sample(
            neutral,
            leading,
            alpha=alpha,
            beta=beta,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            offset=offset,
        )
        # An invalid row draws -1. Its members get the tokens 0 and 1, and the scheduler ends a pair that disagrees.
        forced = torch.stack([tokens.clamp(min=0), tokens.abs()])
        logits.index_fill_(0, rows.flatten(), -inf)
        logits.index_put_((rows, forced), logits.new_zeros(()))
        return logits

    def _match(self, ctx: LogitsContext) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The two rows of each pair that is past its prompts. The scheduler discards what a lone member draws."""
        slots = ctx.idx_mapping_np
        drawing = ctx.seq_lens_upper_bound_np[: len(slots)] >= self._requests.prefill_len.np[slots]
        roles, pairs = self._roles[slots] * drawing, self._pairs[slots]
        neutral, leading = np.flatnonzero(roles & _NEUTRAL), np.flatnonzero(roles & _LEADING)
        _, first, second = np.intersect1d(pairs[neutral], pairs[leading], return_indices=True)
        return neutral[first], leading[second]

    def _penalize(self, scores: Tensor, slots: NDArray[Any], lengths: NDArray[Any]) -> Tensor:
        """vLLM's penalties for the neutral request's tokens, applied to the contrast."""
        rows, prompt_ends, ends = self._upload(np.vstack([slots, self._requests.prompt_len.np[slots], lengths]))
        longest, padding = int(lengths.max()), scores.shape[1]
        tokens = self._requests.all_token_ids.gpu[:, :longest][rows].long().clamp(0, padding)
        places = torch.arange(longest, device=scores.device)
        in_prompt, known = places < prompt_ends[:, None], places < ends[:, None]
        prompt, output = tokens.where(in_prompt, padding), tokens.where(known & ~in_prompt, padding)
        penalized: Tensor = apply_penalties(scores, prompt, output, *self._upload(self._penalties[:, slots]))
        return penalized

    def _upload(self, values: NDArray[Any]) -> Tensor:
        uploaded: Tensor = async_tensor_h2d(np.ascontiguousarray(values), device=self._requests.device)
        return uploaded
