"""What a model allows its two prompts to share. Only architectures with tests are listed; the rest share nothing."""

from __future__ import annotations

import enum
from typing import Any

from transformers import DynamicCache, DynamicLayer


class Sharing(enum.IntEnum):
    NOTHING = 0
    IMAGES = 1  # the prompt attends both ways, so a prefix depends on what follows it
    PREFILL = 2  # the prefix is computed once, then its cache is copied
    CACHE = 3  # the prefix is also stored and read once


# A wrapper can only lower what its language model allows.
_WRAPPERS = {
    **dict.fromkeys(["llava", "llava_next", "llava_onevision", "internvl", "idefics3", "smolvlm"], Sharing.CACHE),
    **dict.fromkeys(["qwen2_vl", "qwen2_5_vl", "qwen3_vl"], Sharing.CACHE),
    **dict.fromkeys(["qwen3_5", "gemma3", "mllama"], Sharing.PREFILL),
    "paligemma": Sharing.IMAGES,
}
_LANGUAGE_MODELS = {
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3"], Sharing.CACHE),
    **dict.fromkeys(["qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text"], Sharing.CACHE),
    **dict.fromkeys(["gemma", "gemma2", "gemma3_text", "qwen3_5_text", "mllama_text_model"], Sharing.PREFILL),
}


def sharing_of(model: Any) -> Sharing:
    config, text = model.config, model.config.get_text_config(decoder=True)
    if not type(model).__module__.startswith("transformers.models."):  # remote code may reuse a known name
        return Sharing.NOTHING
    sharing = _LANGUAGE_MODELS.get(text.model_type, Sharing.NOTHING)
    if text is not config:
        sharing = min(sharing, _WRAPPERS.get(config.model_type, Sharing.NOTHING))
    if getattr(text, "use_bidirectional_attention", False) or not getattr(text, "is_causal", True):
        sharing = min(sharing, Sharing.IMAGES)
    if sharing == Sharing.CACHE and any(type(layer) is not DynamicLayer for layer in DynamicCache(config=text).layers):
        return Sharing.PREFILL  # a sliding window
    return sharing


def attends_both_ways(model: Any) -> bool:
    """Whether part of a prompt sees what follows it, which only a mask can express."""
    return model.config.model_type in ("gemma3", "paligemma")


def media_token_ids(config: Any) -> list[int]:
    names = ("image_token_id", "image_token_index", "video_token_id", "video_token_index")
    return [token for name in names if (token := getattr(config, name, None)) is not None]


def context_length(config: Any) -> int | None:
    text = config.get_text_config(decoder=True)
    length: int | None = getattr(text, "max_position_embeddings", None)
    rope = getattr(text, "rope_parameters", None) or {}
    if length and rope.get("rope_type") in ("linear", "dynamic", "yarn"):
        return max(length, int((rope.get("original_max_position_embeddings") or length) * (rope.get("factor") or 1)))
    return length
