"""The sweep, and its logits."""

import functools
import itertools
from typing import NamedTuple

import torch

from bench.measuring import DEVICE, ON_GPU

TARGET_VOCABULARY = 151_936
BATCHES, VOCABULARIES = (1, 8, 64, 256), (TARGET_VOCABULARY, 32_000, 50_257, 262_144)
MODES = {"plain": {}, "greedy": {"temperature": 0.0}, "top-k+p": {"top_k": 50, "top_p": 0.9}}


class Case(NamedTuple):
    B: int
    V: int
    dtype: str
    logits: str  # "realistic", "flat", or "beta=0" for realistic ones with no cutoff
    mode: str

    def __str__(self):
        return "-".join(map(str, self))

    @property
    def options(self):
        return {"alpha": 0.1, "beta": 0.0 if self.logits == "beta=0" else 0.1, **MODES[self.mode]}

    @property
    def is_target(self):
        return (self.V, self.logits, self.mode) == (TARGET_VOCABULARY, "realistic", "plain")

    @property
    def is_headline(self):
        varies_one_thing = self.logits == "realistic" or self.mode == "plain"
        near_target = (self.V, self.dtype) == (TARGET_VOCABULARY, "bfloat16") and varies_one_thing
        return self.is_target or self.is_tenfold or (near_target and self.mode != "greedy")

    @property
    def is_tenfold(self):
        return self.B not in BATCHES or self.V not in VOCABULARIES


def sweep():
    """The cases that have targets come first, so that a run that is cut short has them."""
    grid = itertools.product(VOCABULARIES, ("bfloat16", "float32"), ("realistic", "beta=0", "flat"), BATCHES, MODES)
    cases = [Case(rows, vocabulary, dtype, logits, mode) for vocabulary, dtype, logits, rows, mode in grid]
    sizes = [(2560, TARGET_VOCABULARY), (256, 10 * TARGET_VOCABULARY)]
    cases += [Case(*size, "bfloat16", "realistic", "plain") for size in sizes]
    return sorted(cases, key=lambda case: (not case.is_target, not case.is_headline))


def realistic(rows, vocabulary, generator):
    """A few scattered tokens lie near the top, and the rest far below: at beta=0.1, a median of 3, at most 32."""
    neutral = 2.5 * torch.randn(rows, vocabulary, generator=generator, device=DEVICE)
    heads = (3 * torch.randn(rows, 1, generator=generator, device=DEVICE).exp()).round().clamp(1, 32)
    heads[0] = 3
    likely = 20 - 2.2 * torch.arange(64, device=DEVICE) / (heads - 0.5)
    places = torch.randint(vocabulary, (rows, 64), generator=generator, device=DEVICE)
    return neutral.scatter_(1, places, likely.clamp(min=0))


@functools.lru_cache(maxsize=1)
def _pair(rows, vocabulary, dtype, flat):
    generator = torch.Generator(DEVICE).manual_seed(0)
    noise = torch.randn(rows, vocabulary, generator=generator, device=DEVICE)
    neutral = (
        torch.randn(noise.shape, generator=generator, device=DEVICE) if flat else realistic(*noise.shape, generator)
    )
    return neutral.to(getattr(torch, dtype)), noise.add_(neutral).to(getattr(torch, dtype))


@functools.lru_cache(maxsize=1)
def inputs(case):
    """Pairs of logits to use in turn. On a GPU there are enough that each has left the L2 cache by its next turn."""
    neutral, leading = (x[: case.B] for x in _pair(max(case.B, 256), case.V, case.dtype, case.logits == "flat"))
    copies = 1 + 2 * torch.cuda.get_device_properties(DEVICE).L2_cache_size // neutral.nbytes if ON_GPU else 1
    return [(neutral.clone(), leading.clone()) for _ in range(copies)]
