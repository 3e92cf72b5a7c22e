"""Loads a chat model and its processor, choosing the device and dtype."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from typing import Any

import torch

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"

_DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
_UNLISTED_OPTIONS = ("min_pixels", "max_pixels", "backend", "use_fast")  # real, but kept under other names


def load_model(
    name: str | os.PathLike[str], device: str | torch.device | None = None, dtype: str | torch.dtype | None = None
) -> Any:
    """A vision-language or text-only model. The device "auto" spreads it with accelerate's device_map."""
    import transformers
    from safetensors import SafetensorError

    spread = device == "auto"
    device = _choose_device(None if spread else device)
    dtype = _choose_dtype(dtype, device)
    name = os.path.expanduser(name)
    if name.startswith((".", os.sep)) and not os.path.isdir(name):
        raise ValueError(f"cannot load the model {name!r}: there is no such folder")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot load the model {name!r}: check its name. {_first_line(error)}") from error
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        loader = transformers.AutoModelForImageTextToText
    elif type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        loader = transformers.AutoModelForCausalLM
    else:
        raise ValueError(f"the model {name!r} is a {config.model_type}, which cannot generate text")
    try:
        model = loader.from_pretrained(name, config=config, dtype=dtype, device_map="auto" if spread else None)
    except (OSError, SafetensorError) as error:
        raise ValueError(f"cannot load the model {name!r}: bad or missing weights. {_first_line(error)}") from error
    return model if spread else model.to(device)


def load_processor(name: str | os.PathLike[str], device: torch.device, options: Mapping[str, Any] | None = None) -> Any:
    import transformers

    options = dict(options or {})
    processor = transformers.AutoProcessor.from_pretrained(os.path.expanduser(name), **options)
    parts = [
        processor,
        *(getattr(processor, part, None) for part in ("image_processor", "video_processor", "tokenizer")),
    ]
    # from_pretrained drops a misspelt option without a word.
    known = {*inspect.signature(transformers.ProcessorMixin.from_pretrained).parameters, *_UNLISTED_OPTIONS}
    if unknown := [key for key in options if key not in known and not any(hasattr(part, key) for part in parts)]:
        raise ValueError(f"{type(processor).__name__} has no option {unknown[0]!r}")
    # Splitting makes up to 17 tiles of an image, and each takes a CPU over a second.
    chosen = options.keys() & {"do_image_splitting", "size"}
    if device.type == "cpu" and not chosen and hasattr(parts[1], "do_image_splitting"):
        processor.image_processor.do_image_splitting = False
    return processor


def _choose_device(device: str | torch.device | None) -> torch.device:
    best = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        return best or torch.device("cpu")
    try:
        device = torch.device(device)
    except RuntimeError:
        raise ValueError(f"{device!r} is not a device; try 'cpu', 'cuda:0' or 'auto'") from None
    present = best is not None and best.type == device.type and (device.index or 0) < torch.accelerator.device_count()
    if device.type != "cpu" and not present:
        raise ValueError(f"the device {device} is not available")
    return device


def _choose_dtype(dtype: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    if dtype is not None:
        if _DTYPES.get(str(dtype).removeprefix("torch.")) is None:
            raise ValueError(f"dtype must be float32, float16 or bfloat16, not {dtype!r}")
        return _DTYPES[str(dtype).removeprefix("torch.")]
    if device.type == "cpu":
        return torch.float32  # most CPUs only emulate the 16-bit types, several times slower
    native = device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
