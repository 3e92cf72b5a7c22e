"""What the sampler is compared with. Each takes (neutral, leading, **options) and returns a token for each row."""

import functools
import math
import types
from math import inf

import torch
from torch.nn import functional

TILE = 128


def eager(neutral, leading, alpha, beta, temperature=1.0, top_k=0, top_p=1.0):
    """The chain that research code uses: contrast, mask, transformers' top-k and top-p, then multinomial."""
    z = _contrast(neutral, leading, alpha, _log(beta))
    if temperature == 0:
        return z.argmax(-1)
    if top_k:
        z = z.masked_fill(z < z.topk(top_k).values[:, -1:], -inf)
        ranked, order = z.sort(-1)
        dropped = ranked.softmax(-1).cumsum(-1) <= 1 - top_p
        z = z.masked_fill(dropped.scatter(1, order, dropped), -inf)
    return torch.multinomial(z.softmax(-1), 1)[:, 0]


def compiled_chain(neutral, leading, alpha, beta):
    """The usual compiled sampler: the same chain, with an exponential race in place of multinomial."""
    return _compiled(_race, neutral.dtype, neutral.shape)(neutral, leading, alpha, _log_tensor(beta, neutral.device))


def compiled(neutral, leading, alpha, beta, temperature=1.0, top_k=0, top_p=1.0, static=False):
    """The fastest exact torch.compile sampler that we could write. `static` compiles it for this very shape."""
    function = _greedy if temperature == 0 else _among_top_k if top_k else _by_tiles
    run = _compiled(function, neutral.dtype, neutral.shape if static else None)
    return run(neutral, leading, alpha, _log_tensor(beta, neutral.device), top_k, top_p)


def flashinfer_with_contrast(neutral, leading, alpha, beta, top_k=0, top_p=1.0, static=False):
    run = _compiled(_contrast, neutral.dtype, neutral.shape if static else None)
    return flashinfer_alone(run(neutral, leading, alpha, _log_tensor(beta, neutral.device)), None, 0, 0, top_k, top_p)


def flashinfer_alone(neutral, leading, alpha, beta, top_k=0, top_p=1.0):
    """One stream and no contrast. A given seed spares it a look at torch's generator."""
    from flashinfer import sampling

    options = {"deterministic": False, "seed": 1, "offset": 0}
    if top_k:
        return sampling.top_k_top_p_sampling_from_logits(neutral, top_k, top_p, **options)
    return sampling.sampling_from_logits(neutral, **options)


def _as_integers(logits):
    return logits.view(torch.int32 if logits.shape[1] * logits.itemsize % 4 == 0 else torch.int16)


# Ways to read the neutral logits once. The floor is the fastest of them.
FLOORS = {
    "amax": lambda neutral, *_, **__: neutral.amax(-1),
    "integer_amax": lambda neutral, *_, **__: _as_integers(neutral).amax(-1),
    "sum": lambda neutral, *_, **__: neutral.sum(-1),
}


def _contrast(neutral, leading, alpha, log_beta):
    neutral, leading = neutral.float(), leading.float()
    cutoff = neutral.amax(-1, keepdim=True) + log_beta
    return ((1 + alpha) * neutral - alpha * leading).masked_fill(neutral < cutoff, -inf)


def _race(neutral, leading, alpha, log_beta):
    weights = _contrast(neutral, leading, alpha, log_beta).softmax(-1)
    return (weights / torch.empty_like(weights).exponential_()).argmax(-1)


def _best_tiles(neutral, leading, alpha, log_beta, count):
    """(z, tokens) of the `count` tiles with the highest z. Computing z again spares a [B, V] temporary."""
    neutral, leading = _tiled(neutral), _tiled(leading)
    cutoff = neutral.float().amax((1, 2), keepdim=True) + log_beta

    def z(n, other):
        n, other = n.float(), other.float()
        return ((1 + alpha) * n - alpha * other).where((n >= cutoff) & (n > -inf), -inf)

    tiles = z(neutral, leading).amax(-1).topk(count).indices
    rows = torch.arange(len(neutral), device=neutral.device)[:, None]
    tokens = tiles[..., None] * TILE + torch.arange(TILE, device=neutral.device)
    return z(neutral[rows, tiles], leading[rows, tiles]).flatten(1), tokens.flatten(1)


def _greedy(neutral, leading, alpha, log_beta, *_):
    z, tokens = _best_tiles(neutral, leading, alpha, log_beta, 1)
    return tokens.gather(1, z.argmax(-1, keepdim=True))[:, 0]


def _among_top_k(neutral, leading, alpha, log_beta, top_k, top_p):
    z, tokens = _best_tiles(neutral, leading, alpha, log_beta, top_k)
    ranked, places = z.topk(top_k)
    tokens = tokens.gather(1, places)
    weights = ranked.softmax(-1)
    kept = weights * (weights.cumsum(-1) - weights < top_p)
    return tokens.gather(1, _draw(kept)[:, None])[:, 0]


def _by_tiles(neutral, leading, alpha, log_beta, *_):
    """Draws a tile by its mass, then a token in it, so there is no noise for each token and no [B, V] temporary."""
    neutral, leading = _tiled(neutral), _tiled(leading)
    peak = neutral.float().amax((1, 2), keepdim=True)
    rows = torch.arange(len(neutral), device=neutral.device)

    def weights(n, other):
        # The neutral peak is near enough to the contrast's to keep exp in range, which saves a pass.
        n, other = n.float(), other.float()
        return ((1 + alpha) * n - alpha * other - peak).exp().where((n >= peak + log_beta) & (n > -inf), 0)

    tile = _draw(weights(neutral, leading).sum(-1))
    return tile * TILE + _draw(weights(neutral[rows, tile, None], leading[rows, tile, None])[:, 0])


def _draw(weights):
    mass = weights.cumsum(-1)
    return (mass < (1 - torch.rand_like(mass[:, :1])) * mass[:, -1:]).sum(-1)


def _tiled(logits):
    if logits.shape[1] % TILE:
        logits = functional.pad(logits, (0, TILE - logits.shape[1] % TILE), value=-inf)
    return logits.unflatten(1, (-1, TILE))


def _log(beta):
    return math.log(beta) if beta else -inf


@functools.cache
def _log_tensor(beta, device):
    return torch.tensor(_log(beta), device=device)


@functools.cache
def _compiled(function, dtype, shape):
    """Each gets its own copy of the code, so that a call never tries the guards of another case's graph."""
    own = types.FunctionType(function.__code__.replace(), function.__globals__, function.__name__)
    return torch.compile(own, fullgraph=True, dynamic=shape is None)
