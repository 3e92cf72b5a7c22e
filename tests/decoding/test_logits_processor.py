"""LQCDLogitsProcessor. This file also runs on transformers 4.37."""

import contextlib
import functools
import threading

import pytest
import torch
import transformers as hf

import lqcd_kernels as lqcd
from tests.sampling import oracle

NEUTRAL, LEADING = torch.tensor([[1, 10, 11, 5], [1, 12, 13, 5]]), torch.tensor([[1, 10, 20, 21, 11, 5]] * 2)
CONTRAST = {"alpha": 1.0, "beta": 0.02}


def tiny_llama(**settings):
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, **settings}
    config = hf.LlamaConfig(**sizes, num_attention_heads=4, initializer_range=0.25, eos_token_id=None, pad_token_id=0)
    return hf.LlamaForCausalLM(config).eval()


class Embedding(torch.nn.Module):
    """Owns its generate and drives the language model by embeddings, as InternVL-Chat does."""

    def __init__(self):
        super().__init__()
        self.language_model = tiny_llama()

    def forward(self, ids):
        return self.language_model(ids)

    @torch.no_grad()
    def generate(self, ids, **options):
        embeddings = self.language_model.get_input_embeddings()(ids)
        return self.language_model.generate(inputs_embeds=embeddings, attention_mask=torch.ones_like(ids), **options)


@pytest.fixture(params=[tiny_llama, Embedding], ids=["ids", "inputs_embeds"])
def model(request):
    model, threads = request.param(), set(threading.enumerate())
    yield model
    # Not a count: unrelated threads, such as the compiler's idle timer, may end meanwhile.
    assert set(threading.enumerate()) <= threads
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


def run(model, leading=None, after=(), **options):
    options = {"max_new_tokens": 5, **options}
    leading = leading or functools.partial(model.generate, LEADING, **options)
    with lqcd.LQCDLogitsProcessor(model, leading, **CONTRAST) as contrast:
        return model.generate(NEUTRAL, logits_processor=hf.LogitsProcessorList([contrast, *after]), **options)


def uncached(model, row, answer):
    return [model(torch.tensor([prompt[row].tolist() + answer])).logits[0, -1] for prompt in (NEUTRAL, LEADING)]


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "top_k": 0}, {"use_cache": False}], ids=str)
def test_equals_uncached_runs(model, options):
    if isinstance(model, Embedding) and "use_cache" in options:
        pytest.skip("transformers needs a cache to generate from embeddings")
    output = run(model, **options, return_dict_in_generate=True, output_scores=True)
    for row, answer in enumerate(output.sequences[:, -5:].tolist()):
        for step in range(5):
            oracle.assert_contrast(output.scores[step][row], *uncached(model, row, answer[:step]), **CONTRAST)


def test_a_ban_moves_the_head(model):
    neutral, leading = uncached(model, 0, [])
    banned = neutral.topk(30).indices
    expected = oracle.contrast(neutral.index_fill(0, banned, -torch.inf), leading, **CONTRAST).argmax()
    assert run(model, max_new_tokens=1, suppress_tokens=banned.tolist())[0, -1] == expected


def test_rows_that_end_early(model):
    free = run(model)[:, -5:]
    ends = [free[0, 1].item(), free[1, 2].item()]
    stopped = run(model, eos_token_id=ends, return_dict_in_generate=True, output_scores=True)
    assert len(stopped.scores) <= 3
    assert stopped.sequences[0, -len(stopped.scores)] == free[0, 0]


def test_it_can_be_used_again(model):
    contrast = lqcd.LQCDLogitsProcessor(model, functools.partial(model.generate, LEADING, max_new_tokens=5), **CONTRAST)
    for _ in range(2):
        with contrast:
            ours = model.generate(NEUTRAL, max_new_tokens=5, logits_processor=hf.LogitsProcessorList([contrast]))
        assert torch.equal(ours, run(model))


def fail(*_, **__):
    raise KeyError("on purpose")


def test_an_error_in_either_call_reaches_the_caller(model):
    with pytest.raises(KeyError, match="on purpose"):
        run(model, after=[fail])
    with pytest.raises(KeyError, match="on purpose"):
        run(model, leading=fail)


@pytest.mark.parametrize(
    ("leading", "message"),
    [
        (lambda model, **options: model.generate(LEADING, max_new_tokens=2, **options), "ended before the neutral"),
        (lambda model, **_: model.generate(LEADING, max_new_tokens=5), "pass `logits_processor` on"),
        (lambda model, **options: model.generate(LEADING[:1], max_new_tokens=5, **options), "batch sizes differ"),
        (lambda _, **options: tiny_llama().generate(LEADING, max_new_tokens=5, **options), "the same model"),
    ],
)
def test_a_wrong_leading_call_is_named(model, leading, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        run(model, functools.partial(leading, model))


class Noting(torch.nn.Module):
    """Notes the prompt's length on itself, as Qwen does with its rotary base and Qwen2-VL with `rope_deltas`."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.length = inner, 0

    def forward(self, hidden):
        if hidden.shape[1] > 1:
            self.length = hidden.shape[1]
        return self.inner(hidden) * self.length / 4


def noting_llama():
    model = tiny_llama()
    model.model.norm = Noting(model.model.norm)
    return model


def stretching_llama():
    """Its rotary frequencies follow the longest sequence so far, from the second new token of the leading prompt on."""
    return tiny_llama(max_position_embeddings=6, rope_scaling={"type": "dynamic", "factor": 8.0})


@pytest.mark.parametrize("build", [noting_llama, stretching_llama])
def test_each_call_keeps_what_it_notes_on_the_model(build):
    def alone(prompt):
        model, seen = build(), []

        def force(_, scores):
            seen.append(scores.clone())
            return torch.full_like(scores, -torch.inf).scatter(1, answers[:, len(seen) - 1, None], 0)

        model.generate(prompt, max_new_tokens=7, logits_processor=hf.LogitsProcessorList([force]))
        return seen

    output = run(build(), max_new_tokens=7, return_dict_in_generate=True, output_scores=True)
    answers = output.sequences[:, -7:]
    for scores, neutral, leading in zip(output.scores, alone(NEUTRAL), alone(LEADING), strict=True):
        oracle.assert_contrast(scores[0], neutral[0], leading[0], **CONTRAST)


def test_a_leading_row_that_goes_its_own_way_is_an_error(model):
    first = run(model)[0, -5].item()

    def overruled(logits_processor):
        logits_processor.append(lambda _, scores: scores.roll(1, 1))
        model.generate(LEADING, max_new_tokens=5, logits_processor=logits_processor)

    for leading in (overruled, functools.partial(model.generate, LEADING, max_new_tokens=5, eos_token_id=first)):
        with pytest.raises(RuntimeError, match="did not take the neutral call's token"):
            run(model, leading)


def test_a_leading_call_that_retries_does_not_hang(model):
    def leading(**options):
        for _ in range(2):
            with contextlib.suppress(BaseException):
                model.generate(LEADING, max_new_tokens=5, **options)

    assert torch.equal(run(model, leading), run(model))


def test_a_leading_call_that_streams_from_a_thread_does_not_hang(model):
    def leading(**options):
        ended = threading.Event()  # like a streamer's end, it never comes if generate raises
        thread = threading.Thread(target=lambda: (model.generate(LEADING, max_new_tokens=5, **options), ended.set()))
        thread.start()
        ended.wait()
        thread.join()

    with pytest.raises(RuntimeError, match="on the same thread"):
        run(model, leading)


def test_misuse_never_goes_uncontrasted(model):
    contrast = lqcd.LQCDLogitsProcessor(model, functools.partial(model.generate, LEADING, max_new_tokens=5))
    with pytest.raises(RuntimeError, match="in a `with` block"):
        model.generate(NEUTRAL, max_new_tokens=5, logits_processor=hf.LogitsProcessorList([contrast]))
    with pytest.raises(RuntimeError, match="pass it in `logits_processor`"), contrast:
        model.generate(NEUTRAL, max_new_tokens=5)
    with pytest.raises(RuntimeError, match="without beams"):
        run(model, num_beams=3)


@pytest.mark.skipif(not hf.__version__.startswith("4."), reason="needs transformers 4")
def test_generate_says_which_transformers_it_needs():
    with pytest.raises(RuntimeError, match=r"needs transformers 5\.17"):
        lqcd.generate(tiny_llama(), NEUTRAL, LEADING)
