"""`lqcd.sample` against its peers and the floor."""

import functools
import importlib.util
import math
import os
from statistics import median

import pytest
import torch

import lqcd_kernels as lqcd
from bench.measuring import DEVICE, ON_GPU, elapsed_on_gpu, elapsed_on_host, peak_memory, synchronize
from bench.sampler import cases, peers
from tests.sampling import oracle

WITH_CUDA = ON_GPU and not os.environ.get("LQCD_BENCH_SKIP_CUDA")  # a fault in it would poison the whole process
HAS_FLASHINFER = ON_GPU and importlib.util.find_spec("flashinfer") is not None
FLASHINFER = {"flashinfer": peers.flashinfer_with_contrast, "flashinfer_alone": peers.flashinfer_alone}
CONTESTANTS = {
    "lqcd": lqcd.sample,
    "unfiltered": lambda neutral, leading, alpha, beta, **_: lqcd.sample(neutral, leading, alpha=alpha, beta=beta),
    **({"cuda": functools.partial(lqcd.sample, backend="cuda")} if WITH_CUDA else {}),
    **peers.FLOORS,
    "eager": peers.eager,
    "compiled": peers.compiled,
    "compiled_chain": peers.compiled_chain,
    **(FLASHINFER if HAS_FLASHINFER else {}),
}


def takes_part(name, case):
    if case.is_tenfold:
        return name in ("lqcd", "cuda", *peers.FLOORS)
    if name == "unfiltered":  # what top-k and top-p add is only seen by taking turns with it
        return case.mode == "top-k+p"
    if name.startswith("flashinfer"):
        return case.mode != "greedy"
    return case.is_target or name != "compiled_chain"


def pytest_generate_tests(metafunc):
    sweep = cases.sweep()
    if metafunc.config.getoption("--headline"):
        sweep = [case for case in sweep if case.is_headline]
    if metafunc.config.getoption("--rehearse"):
        sweep = [case for case in sweep if case[:4] == (1, cases.TARGET_VOCABULARY, "bfloat16", "realistic")]
    clocks = ["graph", "events", "host"] if ON_GPU else ["host"]
    metafunc.parametrize(("case", "clock"), [(case, clock) for case in sweep for clock in clocks], ids=str)


@functools.cache
def check_distribution(name, mode, beta):
    """Chi-square against the float64 rule, at an alpha large enough for a wrong contrast to show."""
    generator = torch.Generator().manual_seed(0)
    neutral, leading = (torch.randn(1, 8192, generator=generator) for _ in range(2))
    neutral[0, ::200] += 7
    options = {"alpha": 0.0, "beta": 0.0} if name == "flashinfer_alone" else {"alpha": 0.5, "beta": beta}
    options |= cases.MODES[mode]
    torch.manual_seed(0)
    draws = CONTESTANTS[name](*(x.to(DEVICE).repeat(2000, 1) for x in (neutral, leading)), **options).cpu().numpy()
    expected = oracle.logprobs(neutral[0], leading[0], **options)
    assert (draws == expected.argmax()).all() if mode == "greedy" else oracle.fit(draws, expected) > 1e-4


def as_graph(work):
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph.replay


def timer(function, pairs, clock, seconds, once_if_slow):
    """A function that times `function` for about `seconds`, and returns the median microseconds of a call."""
    once = elapsed_on_host(lambda: (function(*pairs[0]), synchronize()))
    if once > 0.3 and once_if_slow:
        return lambda: 1e6 * once
    once = elapsed_on_host(lambda: (function(*pairs[0]), synchronize()))
    # Short calls are timed in groups. The host's groups stay too short to fill the GPU's launch queue.
    group = max(1, min(20, int(1e-3 / once))) if clock == "host" else len(pairs) * math.ceil(4 / len(pairs))

    def work():
        for call in range(group):
            function(*pairs[call % len(pairs)])

    timed, elapsed = (
        as_graph(work) if clock == "graph" else work,
        elapsed_on_host if clock == "host" else elapsed_on_gpu,
    )
    return lambda: 1e6 * median(elapsed(timed) for _ in range(math.ceil(seconds / (once * group)))) / group


@pytest.mark.benchmark(disable_gc=True)
def test_sampler(benchmark, record, case, clock):
    """`clock` is "host" for wall time on the host; "events" and "graph" are GPU time, eagerly and in a CUDA graph.

    A machine's speed drifts, so the contestants take turns. One that fails does not cost the others their figures.
    """
    pairs, timers, figures, errors = cases.inputs(case), {}, {}, {}
    rounds, seconds = (9, 0.02) if case.is_target and not ON_GPU else (3, 0.01)
    for name in (name for name in CONTESTANTS if takes_part(name, case)):
        options = case.options | ({"static": case.is_target} if name in ("compiled", "flashinfer") else {})
        function = functools.partial(CONTESTANTS[name], **options)
        try:
            if name not in (*peers.FLOORS, "unfiltered"):
                check_distribution(name, case.mode, case.options["beta"])
            # The eager chain has nothing to warm, and turns at seconds a call would add an hour to the sweep.
            timers[name] = timer(function, pairs, clock, seconds, name == "eager" and not (ON_GPU or case.is_target))
        except Exception as error:
            errors[name] = error
            continue
        if name in ("lqcd", "cuda") and clock == "host" and case.is_target:
            with peak_memory() as peak:
                function(*pairs[0])
            figures[f"{name}_scratch_bytes"] = peak[0]
    turns = []
    benchmark.pedantic(lambda: turns.append({name: timed() for name, timed in timers.items()}), rounds=rounds)
    figures |= {f"{name}_us": median(turn[name] for turn in turns) for name in timers}
    record("sampler", {**case._asdict(), "clock": clock}, figures)
    for name, error in errors.items():
        raise RuntimeError(f"{name} failed") from error
