"""LQCD on vLLM. `VLLMPipeline` is the public interface; submodules are internal."""

from .version import require_vllm

require_vllm()

from .offline import VLLMPipeline  # noqa: E402

__all__ = ["VLLMPipeline"]
