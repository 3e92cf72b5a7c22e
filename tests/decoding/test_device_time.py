"""What keeps a device busy: one compiled step, and no look at a tensor's value between tokens."""

import pytest
import torch
import transformers
from torch._dynamo.testing import CompileCounterWithBackend
from torch.overrides import TorchFunctionMode

import lqcd_kernels as lqcd
from lqcd_kernels.decoding import generation, loop
from tests.decoding.families import FAMILIES
from tests.decoding.uncached import PAIRS


def generate(name, case="ragged", **options):
    family = FAMILIES[name]
    options = {"alpha": 1.0, "max_new_tokens": 5, "do_sample": True, "seed": 3, **options}
    return lqcd.generate(family.model, *map(family.inputs, PAIRS[case]), **options)


def compiled_with(backend):
    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    config = transformers.CompileConfig(backend=lambda *graph, **_: counter(*graph), fullgraph=True)
    return counter, {"cache_implementation": "static", "compile_config": config}


@pytest.mark.parametrize("name", ["llava_next", "smolvlm", "qwen2_5_vl", "qwen3_5", "gemma3", "paligemma", "mllama"])
def test_the_step_is_one_graph_with_the_sampler_in_it(name):
    if name == "mllama" and transformers.__version__.startswith("5.17."):
        pytest.skip("this version's Mllama branches on a tensor")
    counter, static = compiled_with("eager")
    for changes in ({}, {"alpha": 0.5, "beta": 0.2, "temperature": 0.7, "seed": 4, "max_new_tokens": 7}):
        assert torch.equal(generate(name, **static, **changes), generate(name, **changes))
    # transformers counts a window's tokens in an int, which torch.compile takes for a constant the first time.
    assert counter.frame_count == (2 if name == "gemma3" else 1)
    assert all("lqcd.sample" in graph.code for graph in counter.graphs)


def test_inductor_gives_the_same_tokens():
    torch.compiler.reset()
    assert torch.equal(generate("llama", cache_implementation="static"), generate("llama"))


def test_processors_run_outside_the_compiled_step():
    counter, static = compiled_with("eager")
    assert torch.equal(generate("llama", repetition_penalty=2.0, **static), generate("llama", repetition_penalty=2.0))
    assert counter.frame_count == 1


class HostReads(TorchFunctionMode):
    """Counts the calls that would wait for a GPU."""

    NAMES = frozenset(["item", "tolist", "__bool__", "__int__", "__index__", "cpu", "nonzero", "equal", "unique"])
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in self.NAMES
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("case", ["one", "ragged", "equal"])
@pytest.mark.parametrize("name", ["llava", "qwen2_5_vl", "gemma3", "qwen3_5", "paligemma", "mllama"])
def test_no_host_read_for_each_token(name, case, monkeypatch):
    monkeypatch.setattr(loop._Reports, "add", lambda self, running, invalid, last: last)  # these arrive a step late
    counts = []
    for steps in (3, 6):
        with HostReads() as reads:
            generate(name, case, max_new_tokens=steps, eos_token_id=89)
        counts.append(reads.count)
    assert counts[0] == counts[1]


def test_learning_of_the_end_a_step_late_changes_nothing(monkeypatch):
    ends = generate("llama")[:, -3].tolist()
    options = {"eos_token_id": ends, "return_dict_in_generate": True, "output_scores": True}
    expected = generate("llama", **options)
    monkeypatch.setattr(generation, "_lag", lambda _: 1)
    late = generate("llama", **options)
    assert torch.equal(late.sequences, expected.sequences)
    assert len(late.scores) == len(expected.scores) <= 3
