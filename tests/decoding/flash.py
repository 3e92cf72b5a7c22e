"""flash-attn's two functions in plain torch, under transformers' real flash-attention code. They take no mask."""

from itertools import pairwise

import torch
from torch.nn import functional
from transformers import modeling_flash_attention_utils as flash_utils


def attend(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False, window_size=(-1, -1), **_):
    behind = torch.arange(k.shape[-3] - q.shape[-3], k.shape[-3])[:, None] - torch.arange(k.shape[-3])
    visible = ((behind >= 0) | (not causal)) & ((behind <= window_size[0]) | (window_size[0] < 0))
    q, k, v = (states.transpose(-3, -2) for states in (q, k, v))
    output = functional.scaled_dot_product_attention(q, k, v, visible, scale=softmax_scale, enable_gqa=True)
    return output.transpose(-3, -2)


def attend_varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, softmax_scale=None, causal=False, window_size=(-1, -1), **_):
    spans = zip(pairwise(cu_seqlens_q), pairwise(cu_seqlens_k), strict=True)
    return torch.cat(
        [attend(q[a:b], k[c:d], v[c:d], 0, softmax_scale, causal, window_size) for (a, b), (c, d) in spans]
    )


def build(family, monkeypatch):
    functions = attend, attend_varlen, None, flash_utils._pad_input, flash_utils._unpad_input
    monkeypatch.setattr(flash_utils, "_lazy_imports", lambda *_, **__: functions)
    monkeypatch.setattr(flash_utils, "_loaded_implementation", None)
    monkeypatch.setattr(flash_utils, "fa_peft_integration_check", lambda q, k, v, *_: (q, k, v))  # stay in float32
    model = family.build()
    model.config.get_text_config()._attn_implementation = "flash_attention_2"
    return model
