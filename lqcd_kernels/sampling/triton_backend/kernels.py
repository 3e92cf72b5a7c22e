"""The kernels: `tile_peaks` reads the neutral logits once, then `draw` or `write_contrast` finishes each row.

No program waits for another. Where several share a row, each counts itself done and the last one merges.
"""

import triton
import triton.language as tl

from .passes import (
    NOISY_SCAN,
    SCAN,
    SHORTLIST,
    draw_listed,
    draw_tiles,
    find_floor,
    find_floor_in_block,
    list_tiles,
    load_contrast,
    split_tiles,
    survey,
)
from .rule import FLOAT_MAX, INF, NO_TOKEN, can_contrast, head_cutoff, log_weight, parameter, pick

MAX_PARTS = tl.constexpr(32)
NARROW = tl.constexpr(4 * 4096)  # up to this many tokens in live tiles, one program handles the row

# A row's scratch, in 32-bit words. Three arrays with one word a tile follow: peaks, tile numbers, and best z.
ARRIVALS = tl.constexpr(0)
INVALID = tl.constexpr(1)
PARTIALS = tl.constexpr(2)
LISTED = tl.constexpr(PARTIALS + 5 * MAX_PARTS)
PEAKS = tl.constexpr(LISTED + 2 * SHORTLIST)


@triton.jit
def as_floats(words: tl.tensor) -> tl.tensor:
    return words.to(tl.pointer_type(tl.float32), bitcast=True)


@triton.jit
def row_scratch(scratch: tl.tensor, row: tl.tensor, tile_count: tl.tensor) -> tl.tensor:
    return scratch + row * (PEAKS + 3 * tile_count)


@triton.jit
def alignment_shift(logits: tl.tensor, UNIT_STRIDE: tl.constexpr) -> tl.tensor:
    """How many elements past a 16-byte boundary the row starts."""
    size: tl.constexpr = logits.dtype.element_ty.primitive_bitwidth // 8
    return (logits.to(tl.int64) % 16 // size).to(tl.int32) * UNIT_STRIDE


@triton.jit
def arrives_last(scratch: tl.tensor, parts: tl.tensor) -> tl.tensor:
    tl.debug_barrier()  # the whole program's stores come before its arrival
    return tl.atomic_add(scratch + ARRIVALS, 1, sem="acq_rel") == parts - 1


@triton.jit(do_not_specialize=["row_stride", "vocabulary", "tile_count"], do_not_specialize_on_alignment=["neutral"])
def tile_peaks(
    neutral: tl.tensor,
    row_stride: tl.int64,
    token_stride: tl.tensor,
    vocabulary: tl.int32,
    scratch: tl.tensor,
    tile_count: tl.int32,
    TILE: tl.constexpr,
    UNIT_STRIDE: tl.constexpr,
) -> None:
    """Each tile's largest logit, with +inf standing for NaN."""
    blocks = tl.cdiv(tile_count, SCAN // TILE)
    row, block = (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks
    neutral += row * row_stride
    start = block * SCAN - alignment_shift(neutral, UNIT_STRIDE)
    places = tl.arange(0, SCAN // TILE)[:, None] * TILE + tl.arange(0, TILE)[None, :]
    if UNIT_STRIDE and start >= 0 and start + SCAN <= vocabulary:
        # Aligned and unmasked, so the loads are 16 bytes wide whatever the vocabulary and the row stride are.
        peaks = peak_of_tiles(tl.load(tl.multiple_of(neutral + start, 16) + places).to(tl.float32))
    else:
        tokens = start + places
        inside = (tokens >= 0) & (tokens < vocabulary)
        logits = tl.load(neutral + tokens.to(tl.int64) * token_stride, mask=inside, other=0).to(tl.float32)
        peaks = peak_of_tiles(tl.where(inside, logits, -INF))
    scratch = row_scratch(scratch, row, tile_count)
    numbers = block * (SCAN // TILE) + tl.arange(0, SCAN // TILE)
    tl.store(as_floats(scratch + PEAKS) + numbers, peaks, mask=numbers < tile_count)
    if block == 0:
        tl.store(scratch + tl.arange(0, PARTIALS), 0)


@triton.jit
def peak_of_tiles(logits: tl.tensor) -> tl.tensor:
    return tl.max(tl.where(logits < INF, logits, INF), axis=1)


@triton.jit
def load_peaks(scratch: tl.tensor, tile_count: tl.tensor, MAX_TILES: tl.constexpr) -> tl.tensor:
    numbers = tl.arange(0, MAX_TILES)
    return tl.load(as_floats(scratch + PEAKS) + numbers, mask=numbers < tile_count, other=-INF)


@triton.jit
def report(tokens: tl.tensor, logprobs: tl.tensor, valid: tl.tensor, token: tl.tensor, logprob: tl.tensor) -> None:
    tl.store(tokens, tl.where(valid, token, -1).to(tl.int64))
    tl.store(logprobs, tl.where(valid, logprob, float("nan")))


@triton.jit
def merge_parts(partials: tl.tensor, parts: tl.tensor, scale: tl.tensor) -> tl.tuple:
    """(best z, mass, token, its z) of a row from what each part's draw_tiles returned."""
    part = tl.arange(0, MAX_PARTS)
    used, words = part < parts, partials + 5 * part
    bests = tl.load(as_floats(words), mask=used, other=-INF, cache_modifier=".cg")
    masses = tl.load(as_floats(words + 1), mask=used, other=0, cache_modifier=".cg")
    tokens = tl.load(words + 2, mask=used, other=NO_TOKEN, cache_modifier=".cg")
    z = tl.load(as_floats(words + 3), mask=used, other=-INF, cache_modifier=".cg")
    noise = tl.load(as_floats(words + 4), mask=used, other=0, cache_modifier=".cg")
    best = tl.max(bests)
    _, token, token_z, _ = pick(tokens, z, noise, best, scale)
    return best, tl.sum(masses * tl.exp(log_weight(bests, best, scale))), token, token_z


@triton.jit
def draw_alone(
    row: tl.tuple,
    tiles: tl.tuple,
    floor: tl.tensor,
    scale: tl.tensor,
    top_k: tl.tensor,
    top_p: tl.tensor,
    whole_mass: tl.tensor,
    noise: tl.tuple,
    noisy: tl.tensor,
    shortlist: tl.tensor,
    tile_best: tl.tensor,
    TILE: tl.constexpr,
) -> tl.tuple:
    """Filters and draws in one program, as select_token in csrc/select.h does. Returns what merge_parts does."""
    count, floor, best = survey(row, tiles, floor, shortlist, TILE)
    mass, token, token_z = best, count, best  # for an invalid row, whose best is +inf
    if best < INF:
        if count > SHORTLIST and count > top_k:
            floor = find_floor(row, tiles, floor, best, 0.0, top_k.to(tl.float32), SHORTLIST, TILE)
            count, floor, best = survey(row, tiles, floor, shortlist, TILE)
        if count <= SHORTLIST:
            mass, token, token_z = draw_listed(shortlist, count, best, scale, top_k, top_p, whole_mass, noise, noisy)
        else:
            if top_p < 1:
                if whole_mass == 0:
                    whole_mass, _, _ = split_tiles(row, tiles, floor, best, scale, TILE)
                floor = find_floor(row, tiles, floor, best, scale, top_p * whole_mass, 0.0, TILE)
            _, mass, token, token_z, _ = draw_tiles(row, tiles, 0, 1, floor, scale, noise, noisy, tile_best, TILE)
    return best, mass, token, token_z


_VARYING = ["neutral_row_stride", "leading_row_stride", "vocabulary", "tile_count", "per_row"]
_UNALIGNED = ["neutral", "leading", "alphas", "betas"]


@triton.jit(
    do_not_specialize=[*_VARYING, "top_k", "seed", "offset"],
    do_not_specialize_on_alignment=[*_UNALIGNED, "temperatures", "top_ps", "top_ks", "seeds", "offsets"],
)
def draw(
    neutral: tl.tensor,
    neutral_row_stride: tl.int64,
    neutral_stride: tl.tensor,
    leading: tl.tensor,
    leading_row_stride: tl.int64,
    leading_stride: tl.tensor,
    vocabulary: tl.int32,
    scratch: tl.tensor,
    tile_count: tl.int32,
    tokens: tl.tensor,
    logprobs: tl.tensor,
    per_row: tl.int32,
    alpha: tl.float32,
    alphas: tl.tensor,
    beta: tl.float32,
    betas: tl.tensor,
    temperature: tl.float32,
    temperatures: tl.tensor,
    top_p: tl.float32,
    top_ps: tl.tensor,
    top_k: tl.int64,
    top_ks: tl.tensor,
    seed: tl.int64,
    seeds: tl.tensor,
    offset: tl.int64,
    offsets: tl.tensor,
    TILE: tl.constexpr,
    UNIT_STRIDE: tl.constexpr,
    MAX_TILES: tl.constexpr,
) -> None:
    """Grid (rows, parts). Each parameter is a number or an array; bit i of `per_row` is the i-th array's stride."""
    index, part = tl.program_id(0).to(tl.int64), tl.program_id(1)
    scratch = row_scratch(scratch, index, tile_count)
    peaks = load_peaks(scratch, tile_count, MAX_TILES)
    alpha = parameter(alpha, alphas, index * (per_row & 1), tl.float32)
    beta = parameter(beta, betas, index * (per_row >> 1 & 1), tl.float32)
    temperature = parameter(temperature, temperatures, index * (per_row >> 2 & 1), tl.float32)
    top_p = parameter(top_p, top_ps, index * (per_row >> 3 & 1), tl.float32)
    top_k = parameter(top_k, top_ks, index * (per_row >> 4 & 1), tl.int64)
    # `seeds` is always a pointer, and bit 7 says if it counts. With seed=None an eager call passes a number and a
    # captured one an array, and a warm-up has to load the very kernel that the capture will launch.
    seed = tl.full((), seed, tl.int64) + tl.load(seeds + index * (per_row >> 5 & 1), mask=per_row >> 7 != 0, other=0)
    offset = parameter(offset, offsets, index * (per_row >> 6 & 1), tl.int64)

    peak = tl.max(peaks)
    valid = can_contrast(peak, alpha, beta)
    valid &= (temperature >= 0) & (temperature < INF) & (top_k >= 0) & (top_p > 0) & (top_p <= 1)
    valid &= offset >= 0
    if not valid:
        if part == 0:
            report(tokens + index, logprobs + index, valid, 0, 0.0)
        return
    cutoff = head_cutoff(peak, beta)
    live = peaks >= cutoff
    span = tl.sum(live.to(tl.int32)) * TILE
    parts = tl.where(span > NARROW, tl.minimum(tl.num_programs(1), tl.cdiv(span, NOISY_SCAN)), 1)
    if part >= parts:
        return

    noisy = temperature > 0
    scale = tl.where(noisy, tl.minimum(1 / temperature.to(tl.float64), FLOAT_MAX).to(tl.float32), 1.0)
    top_k = tl.where(noisy & (top_k > 0) & (top_k < vocabulary), top_k, vocabulary).to(tl.int32)
    top_p = tl.where(noisy, top_p, 1.0)
    noise = seed, index * (1 - (per_row >> 5 & 1)), offset
    neutral += index * neutral_row_stride
    leading += index * leading_row_stride
    shift = alignment_shift(neutral, UNIT_STRIDE)
    row = neutral, neutral_stride, leading, leading_stride, vocabulary, shift, cutoff, alpha
    tile_numbers, tile_best = scratch + PEAKS + tile_count, as_floats(scratch + PEAKS + 2 * tile_count)
    _, listed = list_tiles(tile_numbers, live)  # the parts of a row all write the same list

    floor, whole_mass = tl.full((), -FLOAT_MAX, tl.float32), tl.full((), 0, tl.float32)
    best, mass, token, token_z = floor, floor, listed, floor
    last, unfinished = valid, valid
    if span > NARROW:
        filtered = (top_k < vocabulary) | (top_p < 1)
        best, mass, token, token_z, token_noise = draw_tiles(
            row, (tile_numbers, listed), part, parts, floor, scale, noise, noisy & ~filtered, tile_best, TILE
        )
        partial = scratch + PARTIALS + 5 * part
        tl.store(as_floats(partial), best)
        tl.store(as_floats(partial + 1), mass)
        tl.store(partial + 2, token)
        tl.store(as_floats(partial + 3), token_z)
        tl.store(as_floats(partial + 4), token_noise)
        last = arrives_last(scratch, parts)
        unfinished = last
        if last:
            best, mass, token, token_z = merge_parts(scratch + PARTIALS, parts, scale)
            unfinished = filtered & (best < INF)
        if unfinished:
            # The tiles' best tokens alone give a floor under the filter's, and most tiles fall below it.
            bests = tl.load(tile_best + tl.arange(0, MAX_TILES), mask=live, other=-INF, cache_modifier=".cg")
            by_count = top_k < vocabulary
            whole_mass = tl.where(by_count, 0.0, mass)
            target = tl.where(by_count, top_k.to(tl.float32), top_p * mass)
            floor = find_floor_in_block(bests, best, tl.where(by_count, 0.0, scale), target)
            _, listed = list_tiles(tile_numbers, bests >= floor)
    if unfinished:
        tiles, shortlist = (tile_numbers, listed), scratch + LISTED
        best, mass, token, token_z = draw_alone(
            row, tiles, floor, scale, top_k, top_p, whole_mass, noise, noisy, shortlist, tile_best, TILE
        )
    if last:
        logprob = tl.where(noisy, log_weight(token_z, best, scale) - tl.log(mass), 0.0)
        report(tokens + index, logprobs + index, best < INF, token, logprob)


@triton.jit(do_not_specialize=_VARYING, do_not_specialize_on_alignment=_UNALIGNED)
def write_contrast(
    neutral: tl.tensor,
    neutral_row_stride: tl.int64,
    neutral_stride: tl.tensor,
    leading: tl.tensor,
    leading_row_stride: tl.int64,
    leading_stride: tl.tensor,
    vocabulary: tl.int32,
    scratch: tl.tensor,
    tile_count: tl.int32,
    out: tl.tensor,
    per_row: tl.int32,
    alpha: tl.float32,
    alphas: tl.tensor,
    beta: tl.float32,
    betas: tl.tensor,
    TILE: tl.constexpr,
    UNIT_STRIDE: tl.constexpr,
    MAX_TILES: tl.constexpr,
) -> None:
    """Grid (rows, blocks of SCAN tokens)."""
    index, block = tl.program_id(0).to(tl.int64), tl.program_id(1)
    scratch = row_scratch(scratch, index, tile_count)
    peaks = load_peaks(scratch, tile_count, MAX_TILES)
    alpha = parameter(alpha, alphas, index * (per_row & 1), tl.float32)
    beta = parameter(beta, betas, index * (per_row >> 1 & 1), tl.float32)
    peak = tl.max(peaks)
    cutoff = head_cutoff(peak, beta)
    neutral += index * neutral_row_stride
    leading += index * leading_row_stride
    out += index * vocabulary
    shift = alignment_shift(neutral, UNIT_STRIDE)

    tokens = block * SCAN + tl.arange(0, SCAN) - shift
    live = tl.max(tl.where(tl.arange(0, MAX_TILES) // (SCAN // TILE) == block, peaks, -INF)) >= cutoff
    row = neutral, neutral_stride, leading, leading_stride, vocabulary, shift, cutoff, alpha
    z = load_contrast(row, tl.where(live, tokens, -1))
    tl.store(out + tokens, z, mask=(tokens >= 0) & (tokens < vocabulary))
    if tl.max(z) == INF:
        tl.store(scratch + INVALID, 1)
    if arrives_last(scratch, tl.num_programs(1)):
        invalid = (tl.load(scratch + INVALID, cache_modifier=".cg") != 0) | ~can_contrast(peak, alpha, beta)
        for start in range(0, tl.where(invalid, vocabulary, 0), SCAN):
            places = start + tl.arange(0, SCAN)
            tl.store(out + places, float("nan"), mask=places < vocabulary)
