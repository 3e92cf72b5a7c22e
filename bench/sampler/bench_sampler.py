"""`lqcd.sample` against its peers and the floor."""

import functools
import importlib.util
import math
import time

import pytest
import torch

import lqcd_kernels as lqcd
from bench.measuring import DEVICE, ON_GPU, Stopwatch, peak_memory, synchronize
from bench.sampler import cases, peers
from tests.sampling import oracle

STOPWATCH = Stopwatch()
SECONDS, TARGET_SECONDS = 0.05, 0.5  # spent on each figure
HAS_FLASHINFER = ON_GPU and importlib.util.find_spec("flashinfer") is not None
FLASHINFER = {"flashinfer": peers.flashinfer_with_contrast, "flashinfer_alone": peers.flashinfer_alone}
CONTESTANTS = {
    "lqcd": lqcd.sample,
    **({"cuda": functools.partial(lqcd.sample, backend="cuda")} if ON_GPU else {}),
    **peers.FLOORS,
    "eager": peers.eager,
    "compiled": peers.compiled,
    "compiled_chain": peers.compiled_chain,
    **(FLASHINFER if HAS_FLASHINFER else {}),
}


def takes_part(name, case):
    if case.is_tenfold:
        return name in ("lqcd", "cuda", *peers.FLOORS)
    if name.startswith("flashinfer"):
        return case.mode != "greedy"
    return case.is_target or name != "compiled_chain"


def pytest_generate_tests(metafunc):
    sweep = cases.sweep()
    if metafunc.config.getoption("--headline"):
        sweep = [case for case in sweep if case.is_headline]
    if metafunc.config.getoption("--rehearse"):
        sweep = [case for case in sweep if case[:4] == (1, cases.TARGET_VOCABULARY, "bfloat16", "realistic")]
    runs = [(case, name) for case in sweep for name in CONTESTANTS if takes_part(name, case)]
    clocks = ["graph", "events", "host"] if ON_GPU else ["host"]
    metafunc.parametrize(("case", "name", "clock"), [(*run, clock) for run in runs for clock in clocks], ids=str)


@functools.cache
def check_distribution(name, mode, beta):
    """Chi-square against the float64 rule, at an alpha large enough for a wrong contrast to show."""
    generator = torch.Generator().manual_seed(0)
    neutral, leading = (1.5 * torch.randn(1, 512, generator=generator) for _ in range(2))
    options = {"alpha": 0.0, "beta": 0.0} if name == "flashinfer_alone" else {"alpha": 0.5, "beta": beta}
    options |= cases.MODES[mode]
    torch.manual_seed(0)
    draws = CONTESTANTS[name](*(x.to(DEVICE).repeat(10_000, 1) for x in (neutral, leading)), **options).cpu().numpy()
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


@pytest.mark.benchmark(timer=STOPWATCH, disable_gc=True)
def test_sampler(benchmark, record, case, name, clock):
    """`clock` is "host" for wall time on the host; "events" and "graph" are GPU time, eagerly and in a CUDA graph."""
    if name not in peers.FLOORS:
        check_distribution(name, case.mode, case.options["beta"])
    options = case.options | ({"static": case.is_target} if name in ("compiled", "flashinfer") else {})
    function, pairs = functools.partial(CONTESTANTS[name], **options), cases.inputs(case)
    if name != "eager" or ON_GPU or case.is_target:  # elsewhere a call takes seconds, and has nothing to warm
        function(*pairs[0])
    synchronize()
    start = time.perf_counter()
    function(*pairs[0])
    synchronize()
    once = time.perf_counter() - start
    # Short calls are timed in groups. The host's groups stay too short to fill the GPU's launch queue.
    group = max(1, min(20, int(1e-3 / once))) if clock == "host" else max(len(pairs), 10)

    def work():
        for call in range(group):
            function(*pairs[call % len(pairs)])

    timed = as_graph(work) if clock == "graph" else work
    rounds = math.ceil((TARGET_SECONDS if case.is_target and not ON_GPU else SECONDS) / (once * group))
    measure = STOPWATCH.host if clock == "host" else STOPWATCH.events
    benchmark.pedantic(measure, (timed,), rounds=max(rounds, 5 if case.is_target or once < 0.1 else 1))
    figures = {f"{name}_us": 1e6 * benchmark.stats["median"] / group}
    if name in ("lqcd", "cuda") and clock == "host" and case.is_target:
        with peak_memory() as peak:
            function(*pairs[0])
        figures[f"{name}_scratch_bytes"] = peak[0]
    record("sampler", {**case._asdict(), "clock": clock}, figures)
