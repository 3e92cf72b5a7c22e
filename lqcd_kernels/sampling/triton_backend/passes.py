"""Passes over the tiles of one row that are still of interest.

`row` is (neutral, its stride, leading, its stride, vocabulary, shift, cutoff, alpha), and `tiles` is (a pointer to tile
numbers, how many). Tile t starts at token t * TILE - shift, which puts it on a 16-byte boundary.
"""

import triton
import triton.language as tl

from .rule import FLOAT_MAX, INF, NO_TOKEN, blend, gumbel, log_weight, pick

SHORTLIST = tl.constexpr(128)
SCAN = tl.constexpr(4096)  # tokens a step
NOISY_SCAN = tl.constexpr(2048)  # fewer where each token needs Philox's registers


@triton.jit
def list_tiles(destination: tl.tensor, chosen: tl.tensor) -> tl.tuple:
    ones = chosen.to(tl.int32)
    tl.debug_barrier()
    tl.store(destination + tl.cumsum(ones) - 1, tl.arange(0, chosen.shape[0]), mask=chosen)
    tl.debug_barrier()
    return destination, tl.sum(ones)


@triton.jit
def load_contrast(row: tl.tuple, tokens: tl.tensor) -> tl.tensor:
    """z, with -inf outside the head or the row. Leading logits are read inside the head only."""
    neutral, neutral_stride, leading, leading_stride, vocabulary, _, cutoff, alpha = row
    inside = (tokens >= 0) & (tokens < vocabulary)
    n = tl.load(neutral + tokens.to(tl.int64) * neutral_stride, mask=inside, other=0).to(tl.float32)
    in_head = inside & (n >= cutoff)
    other = tl.load(leading + tokens.to(tl.int64) * leading_stride, mask=in_head, other=0).to(tl.float32)
    return tl.where(in_head, blend(n, other, alpha), -INF)


@triton.jit
def load_tiles(row: tl.tuple, tiles: tl.tuple, first: tl.tensor, TILE: tl.constexpr, COUNT: tl.constexpr) -> tl.tuple:
    """Tile numbers [COUNT], with -1 past the end, and the tokens and z of those tiles [COUNT, TILE]."""
    places = first + tl.arange(0, COUNT)
    numbers = tl.load(tiles[0] + places, mask=places < tiles[1], other=-1)
    tokens = numbers[:, None] * TILE + tl.arange(0, TILE)[None, :] - row[5]
    return numbers, tokens, load_contrast(row, tokens)


@triton.jit
def survey(row: tl.tuple, tiles: tl.tuple, floor: tl.tensor, shortlist: tl.tensor, TILE: tl.constexpr) -> tl.tuple:
    """The count, least and best of the z >= floor. Their tokens and z go to the shortlist while it has room."""
    count, least, best = tl.full((), 0, tl.int32), tl.full((), INF, tl.float32), tl.full((), -INF, tl.float32)
    for first in range(0, tiles[1], SCAN // TILE):
        _, tokens, z = load_tiles(row, tiles, first, TILE, SCAN // TILE)
        tokens, z = tl.reshape(tokens, [SCAN]), tl.reshape(z, [SCAN])
        kept = z >= floor
        slots = count + tl.cumsum(kept.to(tl.int32)) - 1
        listed = kept & (slots < SHORTLIST)
        tl.store(shortlist + slots, tokens, mask=listed)
        tl.store(shortlist + SHORTLIST + slots, z.to(tl.int32, bitcast=True), mask=listed)
        count = tl.max(slots) + 1
        least = tl.minimum(least, tl.min(tl.where(kept, z, INF)))
        best = tl.maximum(best, tl.max(z))
    tl.debug_barrier()
    return count, least, best


@triton.jit
def split(z: tl.tensor, pivot: tl.tensor, best: tl.tensor, scale: tl.tensor) -> tl.tuple:
    """The mass at or above the pivot, and the nearest z on each side. A scale of 0 makes the mass a count."""
    above = z >= pivot
    weights = tl.where(scale == 0, 1.0, tl.exp(log_weight(z, best, scale)))
    return tl.sum(tl.where(above, weights, 0.0)), tl.min(tl.where(above, z, INF)), tl.max(tl.where(above, -INF, z))


@triton.jit
def split_tiles(
    row: tl.tuple, tiles: tl.tuple, pivot: tl.tensor, best: tl.tensor, scale: tl.tensor, TILE: tl.constexpr
) -> tl.tuple:
    mass, above, below = tl.full((), 0, tl.float64), tl.full((), INF, tl.float32), tl.full((), -INF, tl.float32)
    for first in range(0, tiles[1], SCAN // TILE):
        _, _, z = load_tiles(row, tiles, first, TILE, SCAN // TILE)
        step_mass, step_above, step_below = split(z, pivot, best, scale)
        mass, above, below = mass + step_mass, tl.minimum(above, step_above), tl.maximum(below, step_below)
    return mass.to(tl.float32), above, below


@triton.jit
def midpoint(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    middle = 0.5 * low + 0.5 * high
    return tl.where((middle > low) & (middle < high), middle, high)


@triton.jit
def find_floor(
    row: tl.tuple,
    tiles: tl.tuple,
    low: tl.tensor,
    best: tl.tensor,
    scale: tl.tensor,
    target: tl.tensor,
    enough: tl.tensor,
    TILE: tl.constexpr,
) -> tl.tensor:
    """The highest z such that the tokens at or above it reach `target`; or a lower one that leaves at most `enough`."""
    high = best
    while low < high:
        mass, above, below = split_tiles(row, tiles, midpoint(low, high), best, scale, TILE)
        low = tl.where(mass >= target, above, low)
        high = tl.where(mass >= target, tl.where(mass <= enough, above, high), below)
    return low


@triton.jit
def find_floor_in_block(z: tl.tensor, best: tl.tensor, scale: tl.tensor, target: tl.tensor) -> tl.tensor:
    """Like find_floor, for values in registers; -FLOAT_MAX if together they fall short of the target."""
    mass, low, _ = split(z, -FLOAT_MAX, best, scale)
    reachable = mass >= target
    high = tl.where(reachable, best, low)
    while low < high:
        mass, above, below = split(z, midpoint(low, high), best, scale)
        low, high = tl.where(mass >= target, above, low), tl.where(mass >= target, high, below)
    return tl.where(reachable, low, -FLOAT_MAX)


@triton.jit
def draw_tiles(
    row: tl.tuple,
    tiles: tl.tuple,
    part: tl.tensor,
    parts: tl.tensor,
    floor: tl.tensor,
    scale: tl.tensor,
    noise: tl.tuple,
    noisy: tl.tensor,
    tile_best: tl.tensor,
    TILE: tl.constexpr,
) -> tl.tuple:
    """Draws among the z >= floor in this part's share of the tiles, and records each tile's best z.

    Returns (best z, mass relative to it, winning token, its z, its noise), which is enough to merge parts exactly.
    """
    COUNT: tl.constexpr = (NOISY_SCAN + TILE - 1) // TILE
    best, mass = tl.full((), -INF, tl.float32), tl.full((), 0, tl.float32)
    token, token_z, token_noise = tl.full((), NO_TOKEN, tl.int32), best, mass
    for first in range(part * COUNT, tiles[1], parts * COUNT):
        numbers, tokens, z = load_tiles(row, tiles, first, TILE, COUNT)
        z = tl.where(z >= floor, z, -INF)
        bests = tl.max(z, axis=1)
        tl.store(tile_best + numbers, bests, mask=numbers >= 0)
        previous, best = best, tl.maximum(best, tl.max(bests))
        mass = mass * tl.exp(log_weight(previous, best, scale)) + tl.sum(tl.exp(log_weight(z, best, scale)))
        values = tl.zeros(z.shape, tl.float32)
        if noisy:
            values = gumbel(tokens, noise)
        score, rival, rival_z, rival_noise = pick(tokens, z, values, best, scale)
        if score > log_weight(token_z, best, scale) + token_noise:
            token, token_z, token_noise = rival, rival_z, rival_noise
    return best, mass, token, token_z, token_noise


@triton.jit
def draw_listed(
    shortlist: tl.tensor,
    count: tl.tensor,
    best: tl.tensor,
    scale: tl.tensor,
    top_k: tl.tensor,
    top_p: tl.tensor,
    whole_mass: tl.tensor,
    noise: tl.tuple,
    noisy: tl.tensor,
) -> tl.tuple:
    """(mass, token, z) of a draw from the shortlist. top_p is a share of `whole_mass`, or if 0, of the list's."""
    slots = tl.arange(0, SHORTLIST)
    tokens = tl.load(shortlist + slots, mask=slots < count, other=NO_TOKEN)
    z = tl.load(shortlist + SHORTLIST + slots, mask=slots < count, other=0).to(tl.float32, bitcast=True)
    z = tl.where(slots < count, z, -INF)
    if top_k < count:
        ahead = tl.sum((z[None, :] > z[:, None]).to(tl.int32), axis=1)
        z = tl.where(ahead < top_k, z, -INF)
    if top_p < 1:
        weights = tl.exp(log_weight(z, best, scale))
        mass_ahead = tl.sum(tl.where(z[None, :] > z[:, None], weights[None, :], 0.0), axis=1)
        target = top_p * tl.where(whole_mass > 0, whole_mass, tl.sum(weights))
        z = tl.where((mass_ahead < target) | (z == best), z, -INF)
    _, token, token_z, _ = pick(tokens, z, tl.where(noisy, gumbel(tokens, noise), 0.0), best, scale)
    return tl.sum(tl.exp(log_weight(z, best, scale))), token, token_z
