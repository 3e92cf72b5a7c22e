"""The models and prompts of the generate benchmark."""

import functools
from typing import Any, NamedTuple

import torch
import transformers as hf
from PIL import Image
from skimage import data

from bench.measuring import DEVICE

HINT = " I am sure that it is a black dog, and my vet agrees."
HINT_TOKENS = 14


class Workload(NamedTuple):
    model: Any
    neutral: dict
    leading: dict
    both: dict  # the neutral rows, then the leading rows
    new_tokens: int


@functools.lru_cache(maxsize=1)
def load(name, rows, toy):
    return _smolvlm(rows, toy) if name == "SmolVLM-256M" else _random(name, rows, toy)


def _smolvlm(rows, toy):
    """Real weights. Most of the prompt is text, which is the harder case: sharing image tiles would flatter us."""
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    model = hf.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.bfloat16).to(DEVICE)
    processor = hf.AutoProcessor.from_pretrained(name, do_image_splitting=False)
    images = [[Image.fromarray(photo())] for photo in (data.chelsea, data.astronaut, data.coffee, data.rocket)][:rows]

    def encode(*hints):
        texts = [
            f"<|im_start|>User:<image>{'This photo comes from an old family album. ' * (1 if toy else 46 - row)}"
            f"Describe it.{hint}<end_of_utterance>\nAssistant:"
            for hint in hints
            for row in range(rows)
        ]
        batch = processor(
            text=texts, images=images * len(hints), padding=True, padding_side="left", return_tensors="pt"
        )
        return dict(batch.to(DEVICE, torch.bfloat16))

    return Workload(model, encode(""), encode(HINT), encode("", HINT), 4 if toy else 32)


def _random(name, rows, toy):
    """One image and a 40-token question. The leading prompt has a hint before its last 4 tokens."""
    model = _random_model(name, toy)
    generator = torch.Generator().manual_seed(0)
    if name.startswith("LLaVA"):
        image = [model.config.image_token_id] * 1176  # two tiles of 576, and a newline for each of 24 rows
        media = {"pixel_values": torch.randn(rows, 3, 3, 336, 336), "image_sizes": torch.tensor([[336, 336]] * rows)}
    else:
        image = [model.config.vision_start_token_id, *[model.config.image_token_id] * 1024]
        media = {"pixel_values": torch.randn(rows * 4096, 1176), "image_grid_thw": torch.tensor([[1, 64, 64]] * rows)}
    start, question, hint, end = torch.randint(10, 30000, (rows, 48 + HINT_TOKENS), generator=generator).split(
        [4, 40, HINT_TOKENS, 4], dim=1
    )
    common = [start, torch.tensor([image] * rows), question]
    neutral, leading = torch.cat([*common, end], 1), torch.cat([*common, hint, end], 1)
    both = torch.cat([torch.nn.functional.pad(neutral, (HINT_TOKENS, 0)), leading])

    def inputs(ids):
        tensors = {key: torch.cat([value] * (len(ids) // rows)) for key, value in media.items()}
        tensors |= {"input_ids": ids, "attention_mask": (ids != 0).long()}
        if "image_grid_thw" in media:
            tensors["mm_token_type_ids"] = (ids == model.config.image_token_id).long()
        return dict(hf.BatchFeature(tensors).to(DEVICE, torch.bfloat16))

    return Workload(model, inputs(neutral), inputs(leading), inputs(both), 4 if toy else 128)


@functools.lru_cache(maxsize=1)
def _random_model(name, toy):
    if name.startswith("LLaVA"):  # the shapes of llava-v1.6-mistral-7b
        text = {"model_type": "mistral", "vocab_size": 32064, "sliding_window": None}
        vision = {"model_type": "clip_vision_model", "image_size": 336, "patch_size": 14, "hidden_size": 1024}
        vision |= {"intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
        small_vision = {"hidden_size": 32, "num_hidden_layers": 2}
        build = hf.LlavaNextConfig
    else:
        text = {"vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
        text |= {"num_attention_heads": 28, "num_key_value_heads": 4}
        text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
        vision = {"hidden_size": 1280, "intermediate_size": 3420, "out_hidden_size": 3584}
        small_vision = {"hidden_size": 64, "depth": 1, "out_hidden_size": 256}
        build = hf.Qwen2_5_VLConfig
    if toy:
        text |= {"hidden_size": 256, "intermediate_size": 64, "num_hidden_layers": 1}
        text |= {"num_attention_heads": 2, "num_key_value_heads": 1}
        vision |= {**small_vision, "intermediate_size": 32}
    torch.manual_seed(0)
    with DEVICE:
        config = build(text_config=text, vision_config=vision)
        model = hf.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).eval()
    # Normal logits with a deviation of 8 leave about 3 tokens within log(0.1) of the top, as a real model does.
    model.get_output_embeddings().weight.data.normal_(std=8 / config.text_config.hidden_size**0.5)
    model.generation_config = hf.GenerationConfig(pad_token_id=0)
    return model
