"""The decoding loop, the same for every layout."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .layouts import Pair
from .picker import Picker
from .scoring import invalid_row_error
from .stepping import Step


@dataclass
class Decoded:
    sequences: Tensor
    scores: tuple[Tensor, ...] | None
    logits: tuple[Tensor, ...] | None


def decode(
    prompt: Tensor,
    first: Pair,
    step: Step,
    picker: Picker,
    *,
    steps: int,
    stopping_criteria: Any,
    pad_token: Tensor | None,
    streamer: Any,
    keep_logits: bool,
    lag: int,
) -> Decoded:
    """With `lag`, the host learns that all rows have ended that many steps late, and never waits for an idle device."""
    device, sequences = prompt.device, prompt
    running = torch.ones(len(prompt), dtype=torch.bool, device=device)
    scores: tuple[Tensor, ...] | None = () if picker.wants_scores else None
    logits: tuple[Tensor, ...] | None = () if keep_logits else None
    reports = _Reports(lag)
    pair, tokens = first, None
    for number in range(steps):
        pair = pair[0].to(device), pair[1].to(device)
        if logits is not None:
            logits += (pair[0].to(torch.float32, copy=True),)
        if tokens is None:
            tokens, step_scores = picker.pick(pair, sequences, number)
            if scores is not None and step_scores is not None:
                scores += (step_scores,)
        invalid = running & (tokens < 0)
        tokens = tokens.clamp(min=0)
        if pad_token is not None:
            tokens = tokens.where(running, pad_token)
        sequences = torch.cat([sequences, tokens[:, None]], dim=1)
        running = running & ~stopping_criteria(sequences, scores)
        ended = reports.add(running, invalid, last=number == steps - 1)
        if streamer is not None:
            streamer.put(tokens.cpu())
        if ended:
            break
        pair, tokens = step(tokens, number + 1)
    count = reports.read
    return Decoded(sequences[:, : prompt.shape[1] + count], scores and scores[:count], logits and logits[:count])


class _Reports:
    """Each step's running and invalid rows, on their way to the host."""

    def __init__(self, lag: int) -> None:
        self.read, self._lag = 0, lag
        self._pending: deque[tuple[Tensor, torch.cuda.Event | None]] = deque()

    def add(self, running: Tensor, invalid: Tensor, last: bool) -> bool:
        """Whether generation is over. If so, `read` is the number of steps that count."""
        report, arrived = torch.stack([running, invalid]), None
        if report.is_cuda and self._lag:
            report, arrived = (
                report.to("cpu", non_blocking=True),
                torch.cuda.current_stream(report.device).record_event(),
            )
        self._pending.append((report, arrived))
        while len(self._pending) > (0 if last else self._lag):
            report, arrived = self._pending.popleft()
            if arrived is not None:
                arrived.synchronize()
            still_running, now_invalid = report.tolist()
            if any(now_invalid):
                raise invalid_row_error(now_invalid.index(True), self.read)
            self.read += 1
            if not any(still_running):
                return True
        return last
