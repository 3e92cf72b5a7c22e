"""Where transformers' versions differ, and every use of its private generation helpers."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers
from packaging.version import Version
from torch import Tensor

OLDEST_FOR_GENERATE = "5.17"
CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")


def require_generate_support() -> None:
    if Version(transformers.__version__) < Version(OLDEST_FOR_GENERATE):
        raise RuntimeError(
            f"this needs transformers {OLDEST_FOR_GENERATE} or later, and {transformers.__version__} is installed; "
            "upgrade it, or use LQCDLogitsProcessor, which works from 4.37"
        )


def cache_keyword() -> str:
    """The older name of the cache argument is deprecated, and the newer is silently ignored by older versions."""
    fields = {field.name for field in dataclasses.fields(transformers.generation.GenerateDecoderOnlyOutput)}
    return "cache" if "cache" in fields else "past_key_values"


def caches_in(outputs: Any) -> dict[str, Any]:
    """Looking a name up would also find deprecated aliases, and so one cache several times."""
    return {name: value for name, value in outputs.items() if name in CACHE_NAMES and value is not None}


def accepts(model: Any, argument: str) -> bool:
    return argument in inspect.signature(model.forward).parameters


def resolve_config(model: Any, prompt: Tensor, given: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The generation config that model.generate would use, with absolute lengths, and the keywords that it left."""

    def is_default(name: str) -> bool:
        return all(value is None for value in (keywords.get(name), getattr(given, name, None), defaults.get(name)))

    defaults = vars(model.generation_config)
    config, unused = model._prepare_generation_config(given, **keywords)
    model._prepare_special_tokens(config, True, device=prompt.device)
    config = model._prepare_generated_length(
        generation_config=config,
        has_default_max_length=is_default("max_length"),
        has_default_min_length=is_default("min_length"),
        model_input_name="input_ids",
        input_ids_length=prompt.shape[1],
        inputs_tensor=prompt,
    )
    return config, unused


def pad_token(config: Any) -> Tensor | None:
    token: Tensor | None = config._pad_token_tensor
    return token


def infer_attention_mask(model: Any, input_ids: Tensor, config: Any) -> Tensor:
    mask: Tensor = model._prepare_attention_mask_for_generation(input_ids, config, {})
    return mask.to(input_ids.device)


def check_model_inputs(model: Any, inputs: dict[str, Any]) -> None:
    model._validate_model_kwargs(dict(inputs))


def logits_processors(
    model: Any,
    config: Any,
    prompt: Tensor,
    mask: Tensor,
    custom: Any,
    prefix_allowed_tokens_fn: Callable[..., Any] | None,
) -> Any:
    return model._get_logits_processor(
        generation_config=config,
        input_ids_seq_length=prompt.shape[1],
        encoder_input_ids=prompt,
        prefix_allowed_tokens_fn=prefix_allowed_tokens_fn,
        logits_processor=transformers.LogitsProcessorList(custom or []),
        device=prompt.device,
        model_kwargs={"attention_mask": mask},
    )


def stopping_criteria(model: Any, config: Any, custom: Any, tokenizer: Any) -> Any:
    return model._get_stopping_criteria(config, transformers.StoppingCriteriaList(custom or []), tokenizer=tokenizer)


def position_ids(model: Any, inputs: dict[str, Any]) -> Tensor:
    """[B, L], or [axes, B, L] for multimodal rotary positions. Some models note `rope_deltas` on themselves here."""
    others = {name: value for name, value in inputs.items() if name != "input_ids"}
    positions: Tensor = model._prepare_position_ids_for_generation(inputs["input_ids"], others)
    return positions


def new_cache(model: Any) -> dict[str, Any]:
    """The keywords that give a model an empty dynamic cache; none if it makes its own."""
    keywords: dict[str, Any] = {}
    config = transformers.GenerationConfig(use_cache=True)
    model._prepare_cache_for_generation(config, keywords, config.get_generation_mode(), 1, 1)
    return keywords


def last_logits_only(model: Any) -> dict[str, Any]:
    return {"logits_to_keep": 1} if model._supports_logits_to_keep() else {}


def advance_keywords(model: Any, outputs: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Extends masks, positions and token types by one token."""
    advanced: dict[str, Any] = model._update_model_kwargs_for_generation(outputs, keywords, is_encoder_decoder=False)
    return advanced


def compiles_whole(model: Any) -> bool:
    return bool(model._can_compile_fullgraph)


def attention_name(model: Any) -> str:
    return str(model.config.get_text_config(decoder=True)._attn_implementation)


def set_attention_name(config: Any, name: str) -> None:
    config._attn_implementation_internal = name  # the public setter also writes to shared sub-configs


def input_device(model: Any) -> torch.device:
    """A model whose first layers are offloaded says "meta"; accelerate then knows where they run."""
    if model.device.type != "meta":
        return torch.device(model.device)
    hook = getattr(model, "_hf_hook", None)
    return torch.device(getattr(hook, "execution_device", None) or "cpu")
