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
# These share nothing, but can share a batch. Padding changes some other models, such as Llama 4 and GIT.
_INDIFFERENT_TO_PADDING = {
    *("gpt2", "gpt_neox", "opt", "phi", "phi3", "olmo2", "granite", "cohere", "starcoder2", "stablelm"),
    *("mixtral", "qwen2_moe", "qwen3_moe", "vipllava"),
}


def sharing_of(model: Any) -> Sharing:
    config, text = model.config, model.config.get_text_config(decoder=True)
    if not _is_native(model):
        return Sharing.NOTHING
    sharing = _LANGUAGE_MODELS.get(text.model_type, Sharing.NOTHING)
    if text is not config:
        sharing = min(sharing, _WRAPPERS.get(config.model_type, Sharing.NOTHING))
    if getattr(text, "use_bidirectional_attention", False) or not getattr(text, "is_causal", True):
        sharing = min(sharing, Sharing.IMAGES)
    if sharing == Sharing.CACHE and any(type(layer) is not DynamicLayer for layer in DynamicCache(config=text).layers):
        return Sharing.PREFILL  # a sliding window
    return sharing


def tolerates_padding(model: Any) -> bool:
    tested = {*_WRAPPERS, *_LANGUAGE_MODELS, *_INDIFFERENT_TO_PADDING}
    return (
        _is_native(model) and {model.config.model_type, model.config.get_text_config(decoder=True).model_type} <= tested
    )


def takes_prepared_masks(model: Any) -> bool:
    """With a compilable cache transformers builds the masks ahead of `forward`, and PaliGemma 2 fails on those."""
    return not (model.config.model_type == "paligemma" and getattr(model.config.text_config, "sliding_window", None))


def rescales_positions(model: Any, length: int) -> bool:
    """Whether, by `length` tokens, the longest sequence has come to set the rotary frequencies for all."""
    text = model.config.get_text_config(decoder=True)
    parameters = getattr(text, "rope_parameters", None) or {}
    for rope in (parameters, *(value for value in parameters.values() if isinstance(value, dict))):
        if rope.get("rope_type") == "longrope" and length > rope["original_max_position_embeddings"]:
            return True
        if "dynamic" in rope.get("rope_type", "") and length > text.max_position_embeddings:
            return True
    return False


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


def _is_native(model: Any) -> bool:
    return type(model).__module__.startswith("transformers.models.")  # remote code may reuse a known name
