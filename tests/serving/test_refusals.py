"""What is refused before any model loads."""

import subprocess
import sys
from importlib import metadata

import pytest
import tomllib
import transformers
from vllm import SamplingParams

from lqcd_kernels.cli import main
from lqcd_kernels.serving import VLLMPipeline, offline, server, version
from lqcd_kernels.serving.members import split
from tests.serving import engines, tiny
from tests.serving.cpu_vllm import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(autouse=True)
def no_engine(monkeypatch):
    def start(*_, **__):
        pytest.fail("an engine was started")

    monkeypatch.setattr(offline, "LLM", start)
    monkeypatch.setattr(server.ServeSubcommand, "cmd", start)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speculative_config": {"method": "ngram", "num_speculative_tokens": 2}}, "speculative decoding"),
        ({"enable_lora": True}, "LoRA"),
        ({"scheduling_policy": "priority"}, "priority scheduling"),
        ({"cache_aware_admission_window": 4}, "cache-aware admission"),
        ({"pipeline_parallel_size": 2}, "pipeline parallelism"),
        ({"tensor_parallel_size": 2, "enable_batch_sharded_sampling": True}, "batch-sharded sampling"),
        ({"kv_transfer_config": {"kv_connector": "ExampleConnector", "kv_role": "kv_both"}}, "KV transfer"),
        ({"enable_chunked_prefill": False}, "without chunked prefill"),
        ({"max_num_seqs": 1}, "fewer than 2 sequences"),
        ({"max_num_active_seqs": 1}, "fewer than 2 sequences"),
        ({"max_num_queued_reqs": 1}, "room for only 1 request"),
        ({"mm_encoder_only": True}, "only encodes images"),
        ({"logits_processors": ["some.module:Processor"]}, "other logits processors"),
        ({"scheduler_cls": "some.Scheduler"}, "another scheduler_cls"),
        ({"alpha": float("nan")}, "alpha must be"),
        ({"neutralizer": "model"}, "neutralizer must be"),
    ],
)
def test_engine_features(vision_model, options, message):
    with pytest.raises(ValueError, match=message):
        VLLMPipeline(vision_model, **{**engines.SMALL, **options})


def test_a_model_with_recurrent_layers(tmp_path):
    transformers.Mamba2Config(architectures=["Mamba2ForCausalLM"]).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="Mamba or linear-attention"):
        VLLMPipeline(tmp_path, enforce_eager=True)


@pytest.mark.parametrize(
    "options",
    [
        {"n": 2},
        {"min_p": 0.1},
        {"logit_bias": {3: 1.0}},
        {"logprobs": 0},
        {"prompt_logprobs": 0},
        {"logprob_token_ids": [3]},
        {"thinking_token_budget": 0},
        {"trace_decode_token_ids": [3]},
        {"extra_args": {"anything": 1}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_request_features(options):
    with pytest.raises(ValueError, match=f"LQCD does not support {next(iter(options))}"):
        split(SamplingParams(**options), alpha=1, beta=0.1, same_prompt=False, shrinks=False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--beta", "2"], "beta must be"),
        (["--neutralizer", "model"], "no --neutralizer model"),
        (["--neutralizer", "endpoint"], "needs --endpoint-model"),
        (["--max-num-seqs", "1", "--alpha=1"], "fewer than 2 sequences"),
        (["--grpc"], "gRPC"),
    ],
)
def test_serve_flags(vision_model, flags, message, capsys):
    assert main(["serve", vision_model, *flags]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_another_release_of_vllm_or_none(monkeypatch):
    assert PROJECT["optional-dependencies"]["vllm"] == [f"vllm=={version.VLLM_VERSION}"]
    monkeypatch.setattr(metadata, "version", lambda _: f"{version.VLLM_VERSION}+cpu")
    version.require_vllm()
    monkeypatch.setattr(metadata, "version", lambda _: "0.34.0")
    with pytest.raises(ImportError, match=r"needs vLLM 0\.35\.0, and 0\.34\.0 is installed"):
        version.require_vllm()
    monkeypatch.setattr(metadata, "version", lambda _: metadata.distribution("not-installed"))
    with pytest.raises(ImportError, match="not installed"):
        version.require_vllm()


def test_installing_the_package_registers_nothing_with_vllm():
    assert not [group for group in PROJECT.get("entry-points", ()) if group.startswith("vllm")]


def test_help_does_not_import_vllm():
    code = "import sys; sys.modules['vllm'] = None; from lqcd_kernels.cli import main; main(['serve', '--help'])"
    assert "--alpha" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
