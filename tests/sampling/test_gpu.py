"""What only a GPU can show. The other files' tests also run on it where there is one."""

import pytest
import torch

import lqcd_kernels as lqcd
from tests.sampling.logits import flat, peaked

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("name", ["triton", "cuda"])]


def on_gpu(pair, device="cuda"):
    return [logits.to(device) for logits in pair]


def test_a_replayed_graph_draws_afresh_from_new_logits(name):
    logits, graph = torch.zeros(8, 50_257, device="cuda"), torch.cuda.CUDAGraph()
    lqcd.sample(logits, logits, backend=name)
    with torch.cuda.graph(graph):
        tokens = lqcd.sample(logits, logits, backend=name)
    draws = set()
    for _ in range(3):
        graph.replay()
        draws.add(tuple(tokens.tolist()))
    assert len(draws) == 3
    logits[:, 77] = 50
    graph.replay()
    assert tokens.tolist() == [77] * 8


def test_it_runs_on_the_current_stream(name):
    logits, stream = torch.zeros(4, 50_257, device="cuda"), torch.cuda.Stream()
    lqcd.sample(logits, logits, seed=1, backend=name)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)  # a kernel on another stream would run before the write below
        logits[:, 77].fill_(50)
        assert lqcd.sample(logits, logits, seed=1, backend=name).tolist() == [77] * 4


def test_it_never_waits_for_the_device(name, request):
    pair, alpha = on_gpu(peaked(4, 50_257)), torch.ones(4, device="cuda")
    request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
    torch.cuda.set_sync_debug_mode("error")
    assert lqcd.sample(*pair, alpha=alpha, top_k=5, top_p=0.9, backend=name).shape == (4,)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_second_gpu(name):
    pair = peaked(4, 50_257)
    tokens = lqcd.sample(*on_gpu(pair, "cuda:1"), seed=1, backend=name)
    assert (tokens.device.index, torch.cuda.current_device()) == (1, 0)
    assert torch.equal(tokens.cpu(), lqcd.sample(*pair, seed=1))


def test_more_logits_than_int32_counts(name):
    logits = torch.zeros(15_408, 151_936, dtype=torch.bfloat16, device="cuda")
    expected = torch.arange(len(logits), device="cuda") * 9
    logits.scatter_(1, expected[:, None], 50)
    assert torch.equal(lqcd.sample(logits, logits, backend=name), expected)


def test_the_tail_gets_its_share(name):
    logits = torch.full((1, 262_144), -20.5, device="cuda")
    logits[0, 0] = 0
    rows = logits.expand(100_000, -1)
    assert 12 <= (lqcd.sample(rows, rows, beta=0, seed=1, backend=name) > 0).sum() <= 60  # about 33


@pytest.mark.parametrize("shape", [peaked, flat])
@pytest.mark.parametrize("rows", [1, 8, 64, 300])
def test_full_sizes_give_the_cpus_tokens_every_time(name, rows, shape):
    """Each batch size splits a row differently, and a race would show as a run that differs."""
    pair = shape(rows, 151_936, dtype=torch.bfloat16)
    moved = on_gpu(pair)
    for options in ({}, {"top_k": 50, "top_p": 0.9}):
        expected = lqcd.sample(*pair, seed=1, **options)
        for _ in range(20):
            assert torch.equal(lqcd.sample(*moved, seed=1, **options, backend=name).cpu(), expected)


@pytest.mark.parametrize("rows", [1, 70, 140])
def test_every_path_once(name, rows):
    """Short enough for compute-sanitizer: each cluster size, narrow and wide heads, odd strides, per-row values."""
    for shape in (peaked, flat):
        pair = shape(rows, 151_937, dtype=torch.bfloat16)
        options = {"top_k": 50, "top_p": 0.9, "seed": torch.arange(rows)}
        expected = lqcd.sample(*(logits[:, 1:] for logits in pair), **options)
        options["seed"] = options["seed"].cuda()
        tokens = lqcd.sample(*(logits[:, 1:] for logits in on_gpu(pair)), **options, backend=name)
        assert torch.equal(tokens.cpu(), expected)
