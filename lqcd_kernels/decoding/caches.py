"""Copies, merges and freezes transformers' dynamic caches."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer, StaticLayer
from transformers.cache_utils import DynamicSlidingWindowLayer, LinearAttentionLayer, StaticSlidingWindowLayer

from .prompts import pad_left


class SteadyCache(DynamicCache):
    """Saying that a cache compiles stops transformers from reading the mask on the host, which syncs at every step."""

    is_compileable = True

    def __init__(self, layers: list[Any]) -> None:
        super().__init__()
        self.layers, self.layer_class_to_replicate = layers, None


def fork(cache: Any, rows: Tensor) -> Any:
    """A cache of the given rows that can grow without changing the original."""

    def own(value: Any) -> Any:
        counter = isinstance(value, Tensor) and value.ndim == 0
        return value.clone() if counter else dict(value) if isinstance(value, dict) else value

    twin = copy.copy(cache)
    twin.layers = [copy.copy(layer) for layer in cache.layers]
    for layer in twin.layers:
        vars(layer).update({name: own(value) for name, value in vars(layer).items()})
    twin.reorder_cache(rows)
    return twin


def merge(caches: Sequence[Any], lengths: Sequence[int]) -> Any:
    """One cache of all their rows, padded on the left. It consumes them a layer at a time, to spare memory."""
    merged = caches[lengths.index(max(lengths))]  # its counters are the right ones
    for index, layer in enumerate(merged.layers):
        layers = [cache.layers[index] for cache in caches]
        if isinstance(layer, LinearAttentionLayer):
            for name in ("conv_states", "recurrent_states"):
                states = getattr(layer, name)
                for key in [key for key, state in states.items() if state is not None]:
                    states[key] = torch.cat([getattr(part, name)[key] for part in layers])
        elif layer.is_initialized:
            width = layer.keys.shape[2]
            layer.keys = torch.cat([pad_left(part.keys, 2, width) for part in layers])
            layer.values = torch.cat([pad_left(part.values, 2, width) for part in layers])
        for cache in caches:
            cache.layers[index] = layer
    return merged


def freeze(cache: Any, capacity: int, constant_layers: Sequence[int]) -> Any:
    """The same contents in buffers of fixed size and address. `constant_layers` hold images and never grow."""
    known = DynamicLayer, DynamicSlidingWindowLayer, LinearAttentionLayer
    if not isinstance(cache, DynamicCache) or any(type(layer) not in known for layer in cache.layers):
        raise ValueError("cache_implementation='static' is not supported for this model's kind of cache")
    for index, layer in enumerate(cache.layers):
        if isinstance(layer, LinearAttentionLayer):
            for state in (*layer.conv_states.values(), *layer.recurrent_states.values()):
                if state is not None:
                    torch._dynamo.mark_static_address(state)
        elif layer.is_initialized:
            length = layer.get_seq_length()
            if layer.is_sliding:
                static = StaticSlidingWindowLayer(max_cache_len=capacity, sliding_window=layer.sliding_window)
            else:
                static = StaticLayer(max_cache_len=length if index in constant_layers else capacity)
            static.update(pad_left(layer.keys, 2, length), pad_left(layer.values, 2, length))
            cache.layers[index] = static
    return SteadyCache(cache.layers)
