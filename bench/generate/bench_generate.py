"""`lqcd.generate` against a plain `model.generate` on the neutral prompt, and against the usual ways to contrast."""

import functools
import time
import weakref
from collections import deque
from math import inf
from statistics import median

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


# Methods that take turns with the plain one, and for how many rounds on a CPU. A GPU is steadier, and has less time.
GROUPS = {
    "ours": (["lqcd", "lqcd, equal prompts"], 7),
    "peers": (["two passes", "naive batch of two"], 2),
    "compiled": (["lqcd, compiled"], 1),
}


def pytest_generate_tests(metafunc):
    cases = GPU_CASES if ON_GPU else CPU_CASES
    if metafunc.config.getoption("--rehearse"):
        cases = [case for case in GPU_CASES + CPU_CASES if case[1] == 1]
    # What has a target comes first, so that a run that is cut short has it.
    runs = [(*case, group) for group in GROUPS for case in cases]
    runs = [run for run in runs if run[2] != "compiled" or (run[:2] in GPU_CASES and run[1] == 1)]
    metafunc.parametrize(("name", "rows", "group"), sorted(runs, key=lambda run: run[2] == "peers"))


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


def run(load, method, **changes):
    """Returns the seconds that it took."""
    options = {"max_new_tokens": load.new_tokens, "do_sample": True, "top_k": 0, "eos_token_id": None, **changes}
    start = time.perf_counter()
    sequences = METHODS[method](load, **options)
    synchronize()
    seconds = time.perf_counter() - start
    prompt = load.both if method == "naive batch of two" else load.neutral
    assert sequences.shape[1] == prompt["input_ids"].shape[1] + options["max_new_tokens"]
    return seconds


def memory(load, method):
    """From a run of its own, as the hook costs time. It is also the warm-up."""
    cache = CacheSize()
    with peak_memory() as peak, load.model.register_forward_hook(cache) as hook:
        if method == "lqcd, compiled":
            hook.remove()
        run(load, method)
    return {"kv_MB": cache.most / 1e6 or None, "peak_MB": peak[0] and peak[0] / 1e6}


def times(load, method):
    """(total, to the first token). On a GPU a streamer syncs at each token, so it watches a short run of its own."""
    first = FirstToken()
    if ON_GPU:
        run(load, method, max_new_tokens=1, streamer=first)
    return run(load, method, streamer=None if ON_GPU else first), first.seconds


def test_generate(benchmark, record, rehearsing, name, rows, group):
    """A machine's speed drifts, so each time is divided by the plain one's in the same round."""
    load, (methods, rounds) = workloads.load(name, rows, rehearsing), GROUPS[group]
    run(load, "plain", max_new_tokens=2)  # pages the weights in
    reported = ["plain", *methods] if group == "ours" else methods
    sizes = {method: memory(load, method) for method in reported}
    order, results = deque(["plain", *methods]), []

    def one_round():
        results.append({method: times(load, method) for method in order})
        order.rotate()

    benchmark.pedantic(one_round, rounds=1 if rehearsing else (1 if group == "peers" else 2) if ON_GPU else rounds)
    for method in reported:
        total, first = (median(result[method][part] for result in results) for part in (0, 1))
        ratios = [result[method][0] / result["plain"][0] for result in results]
        figures = {
            "prompt_tokens": load.neutral["input_ids"].shape[1],
            "new_tokens": load.new_tokens,
            "time_ratio": median(ratios),
            "lowest_ratio": min(ratios),
            "highest_ratio": max(ratios),
            "first_token_s": first,
            "per_token_ms": 1000 * (total - first) / (load.new_tokens - 1),
            "tokens_per_s": rows * load.new_tokens / total,
        }
        record("generate", {"model": name, "B": rows, "method": method}, figures | sizes[method])
