"""`lqcd.generate` against a plain `model.generate` on the neutral prompt, and against the usual ways to contrast."""

import functools
import time
import weakref
from math import inf

import torch

import lqcd_kernels as lqcd
from bench.generate import workloads
from bench.measuring import ON_GPU, peak_memory, synchronize
from bench.sampler import peers
from lqcd_kernels.decoding import compat

CPU_CASES = [("SmolVLM-256M", 1), ("SmolVLM-256M", 4)]
GPU_CASES = [(f"{name} 7B, random weights", rows) for name in ("Qwen2.5-VL", "LLaVA-NeXT") for rows in (1, 16)]


def two_passes(load, **options):
    leading = functools.partial(load.model.generate, **load.leading, **{**options, "streamer": None})
    with lqcd.LQCDLogitsProcessor(load.model, leading) as contrast:
        return load.model.generate(**load.neutral, **options, logits_processor=[contrast])


def naive_batch(load, **options):
    def force_one_draw(ids, scores):
        tokens = peers.eager(*scores.chunk(2), alpha=0.1, beta=0.1)
        return torch.full_like(scores, -inf).scatter_(1, tokens.repeat(2)[:, None], 0)

    options = {**options, "do_sample": False, "top_k": None}
    return load.model.generate(**load.both, **options, logits_processor=[force_one_draw])


def ours(load, **options):
    return lqcd.generate(load.model, load.neutral, load.leading, **options)


METHODS = {
    "plain": lambda load, **options: load.model.generate(**load.neutral, **options),
    "lqcd": ours,
    "lqcd, equal prompts": lambda load, **options: ours(load._replace(leading=load.neutral), **options),
    "two passes": two_passes,
    "naive batch of two": naive_batch,
    "lqcd, compiled": functools.partial(ours, cache_implementation="static"),
}


def pytest_generate_tests(metafunc):
    cases, with_compiled = (GPU_CASES if ON_GPU else CPU_CASES), ON_GPU
    if metafunc.config.getoption("--rehearse"):
        cases, with_compiled = [case for case in GPU_CASES + CPU_CASES if case[1] == 1], True
    runs = [(*case, method) for case in cases for method in METHODS if method != "lqcd, compiled"]
    # Compiling takes longest, so it comes last: a run that is cut short still has the rest.
    runs += [(*case, "lqcd, compiled") for case in cases if with_compiled and case in GPU_CASES and case[1] == 1]
    metafunc.parametrize(("name", "rows", "method"), runs)


class FirstToken:
    """A streamer that notes when the first new token arrives."""

    def __init__(self):
        self.times = [time.perf_counter()]

    def put(self, tokens):
        self.times.append(time.perf_counter())

    def end(self):
        self.seconds = self.times[2] - self.times[0]  # the prompt comes first


class CacheSize:
    """A forward hook that notes the most bytes that the live caches held, spare room included."""

    def __init__(self):
        self.caches, self.most = weakref.WeakSet(), 0

    def __call__(self, module, inputs, outputs):
        self.caches.update(compat.caches_in(outputs).values())
        tensors = [states for cache in self.caches for layer in cache.layers for states in (layer.keys, layer.values)]
        sizes = {states.untyped_storage().data_ptr(): states.untyped_storage().nbytes() for states in tensors}
        self.most = max(self.most, sum(sizes.values()))


def test_generate(benchmark, record, rehearsing, name, rows, method):
    load = workloads.load(name, rows, rehearsing)

    def run(**changes):
        options = {"max_new_tokens": load.new_tokens, "do_sample": True, "top_k": 0, "eos_token_id": None, **changes}
        sequences = METHODS[method](load, **options)
        synchronize()
        return sequences

    # Hooks and streamers cost time and force a sync, so they watch a run of their own, which is also the warm-up.
    cache = CacheSize()
    with peak_memory() as peak, load.model.register_forward_hook(cache) as hook:
        if method == "lqcd, compiled":
            hook.remove()
        run()
    starts = []
    for _ in range(1 if ON_GPU or rehearsing else 3):
        starts.append(FirstToken())
        run(max_new_tokens=1, streamer=starts[-1])
    sequences = benchmark.pedantic(run, rounds=1 if rehearsing else 2 if ON_GPU else 5)
    prompt = (load.both if method == "naive batch of two" else load.neutral)["input_ids"].shape[1]
    assert sequences.shape[1] == prompt + load.new_tokens
    total, first = benchmark.stats["min"], min(start.seconds for start in starts)
    figures = {
        "prompt_tokens": prompt,
        "new_tokens": load.new_tokens,
        "total_s": total,
        "first_token_s": first,
        "per_token_ms": 1000 * (total - first) / (load.new_tokens - 1),
        "tokens_per_s": rows * load.new_tokens / total,
        "kv_MB": cache.most / 1e6 or None,
        "peak_MB": peak[0] and peak[0] / 1e6,
    }
    record("generate", {"model": name, "B": rows, "method": method}, figures)
