"""Runs a generate call on a thread of its own, one token at a time, with the tokens dictated from outside."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from math import inf
from typing import Any

import torch
from torch import Tensor


class _Stop(BaseException):
    """Unwinds the follower. Not an Exception, so that the model's own handlers let it through."""


class Follower:
    """The two threads take turns, so the model never runs twice at once."""

    def __init__(self, generate: Callable[..., Any], device: torch.device) -> None:
        self.output: Any = None  # of its latest forward pass, set by whoever hooks the model
        self._tokens: queue.SimpleQueue[Tensor | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self.thread = threading.Thread(
            target=self._run, args=(generate, _settings_of_this_thread(device)), name="lqcd-leading", daemon=True
        )

    def advance(self, tokens: Tensor | None) -> Any:
        """The model's output after the prompt if `tokens` is None, or else after those tokens."""
        if tokens is None:
            self.thread.start()
        elif self.thread.is_alive():
            self._tokens.put(tokens)
        else:
            raise RuntimeError("the leading generate call has already ended")
        if error := self._replies.get():
            self.thread.join()
            raise error
        return self.output

    def close(self) -> None:
        self._tokens.put(None)
        if self.thread.is_alive():
            self.thread.join()
        self.output = None

    def _run(
        self, generate: Callable[..., Any], settings: Callable[[], contextlib.AbstractContextManager[None]]
    ) -> None:
        try:
            from transformers import LogitsProcessorList

            with settings():
                generate(logits_processor=LogitsProcessorList([self._wait_for_token]))
            raise RuntimeError(
                "the leading generate call ended before the neutral one; give both the same max_new_tokens and "
                "stopping rules, and pass `logits_processor` on to generate"
            )
        except BaseException as error:
            self._replies.put(error)

    def _wait_for_token(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self._replies.put(None)
        if (tokens := self._tokens.get()) is None:
            raise _Stop
        return torch.full_like(scores, -inf).scatter_(1, tokens[:, None].to(scores.device), 0)


def _settings_of_this_thread(device: torch.device) -> Callable[[], contextlib.AbstractContextManager[None]]:
    """torch keeps these for each thread."""
    inference, threads = torch.is_inference_mode_enabled(), torch.get_num_threads()
    autocast = torch.is_autocast_enabled(device.type), torch.get_autocast_dtype(device.type)
    stream = torch.cuda.current_stream(device) if device.type == "cuda" else None

    @contextlib.contextmanager
    def settings() -> Iterator[None]:
        torch.set_num_threads(threads)
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.inference_mode() if inference else torch.no_grad())
            if autocast[0]:
                stack.enter_context(torch.autocast(device.type, autocast[1]))
            if stream is not None:
                stack.enter_context(torch.cuda.device(device))
                stack.enter_context(torch.cuda.stream(stream))
            yield

    return settings
