"""The kernels. Each computes a whole fused step for one tile of its result.

A tensor is a matrix: a row for each square of each position (or one for a position, if the tensor
is a vector), and a column for each channel. Channels are padded to a multiple of 32. Upper-case
arguments are fixed when a kernel is compiled, and so is whether a pointer is None.

Only Triton's built-in operations are used. Its library functions, such as tl.sigmoid, are tied to
the interpreter or to the compiler from the moment that Triton is imported. For that reason
reductions name the combining functions of tl.sum and tl.max, which the interpreter knows by sight.
"""

import triton
import triton.language as tl

from dlshogi_py.inference.fused.steps import Activation
from dlshogi_py.rules.features import PACKED_BYTES

RELU = tl.constexpr(int(Activation.RELU))
SWISH = tl.constexpr(int(Activation.SWISH))
SIGMOID = tl.constexpr(int(Activation.SIGMOID))
RAW_SUMS = tl.constexpr(int(Activation.RAW_SUMS))
# A packed position is two 32-bit words of planes for each square, and then the hands' planes.
PACKED_WORDS = tl.constexpr(PACKED_BYTES // 4)
FIRST_HAND_WORD = tl.constexpr(2 * 81)


@triton.jit
def _finish(
    x, m, n, count, factors, gate, shift, file_shift, rank_shift, embedding, skip, multiplier,
    out, out_levels, result, result_bias,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, CHANNELS: tl.constexpr, ACTIVATION: tl.constexpr,
):  # fmt: skip
    """What every step does last, to the tile `x` of rows `m` and columns `n`.

    `factors` has a row each for scale, bias and swish's slope. Then come four numbers: the skip's
    step and zero point, and 1 / the result's step and its zero point.
    """
    in_width, numbers = n < WIDTH, factors + 3 * WIDTH
    inside = (m < count * ROWS)[:, None] & in_width[None, :]
    place = m[:, None] * WIDTH + n[None, :]
    if ACTIVATION == RAW_SUMS:
        tl.store(out + place, x, inside)
    else:
        x = x.to(tl.float32) * tl.load(factors + n, in_width)[None, :]
        x += tl.load(factors + WIDTH + n, in_width)[None, :]
        in_vector = (m // ROWS)[:, None] * WIDTH + n[None, :]
        if gate is not None:
            x *= tl.load(gate + in_vector, inside)
        if shift is not None:
            x += tl.load(shift + in_vector, inside)
        if file_shift is not None:
            x += tl.load(file_shift + (m // 9)[:, None] * WIDTH + n[None, :], inside)
        if rank_shift is not None:
            x += tl.load(rank_shift + (m // 81 * 9 + m % 9)[:, None] * WIDTH + n[None, :], inside)
        if embedding is not None:
            x += tl.load(embedding + (m % 81)[:, None] * WIDTH + n[None, :], inside)
        if skip is not None:
            added = tl.load(skip + place, inside).to(tl.float32)
            if skip.dtype.element_ty == tl.int8:
                added = (added - tl.load(numbers + 1)) * tl.load(numbers)
            x += added

        if ACTIVATION == RELU:
            x = tl.maximum(x, 0.0)
        elif ACTIVATION == SWISH or ACTIVATION == SIGMOID:  # noqa: SIM109 (Triton has no `in`)
            slope = tl.load(factors + 2 * WIDTH + n, in_width) * -1.44269504  # -log2(e)
            denominator = 1.0 + tl.exp2(tl.minimum(x * slope[None, :], 120.0))
            x = (x if ACTIVATION == SWISH else 1.0) / denominator
        if multiplier is not None:
            x *= tl.load(multiplier + place, inside)

        if out is not None:
            tl.store(out + place, _stored(x, out), inside)
        if out_levels is not None:
            zero = tl.load(numbers + 3)
            level = tl.minimum(tl.maximum(x * tl.load(numbers + 2), -128.0 - zero), 127.0 - zero)
            # Adding 1.5 * 2^23 rounds to the nearest even whole number, and leaves that number
            # in the low bits. It does so alike on a GPU, in the interpreter and in `native`.
            rounded = (level + 12582912.0).to(tl.int32, bitcast=True) + zero.to(tl.int32)
            tl.store(out_levels + place, rounded.to(tl.int8), inside)
        if result is not None:  # the network's outputs have channels first, and no padding
            label = n[None, :] * ROWS + (m % ROWS)[:, None]
            wanted = inside & (n < CHANNELS)[None, :]
            x += tl.load(result_bias + label, wanted)
            first = (m // ROWS)[:, None] * (ROWS * CHANNELS)
            tl.store(result + first + label, _stored(x, result), wanted)


@triton.jit
def _stored(x, target):
    """A value too large for FP16 becomes its largest, and not infinity."""
    if target.dtype.element_ty == tl.float16:
        x = tl.minimum(tl.maximum(x, -65504.0), 65504.0)
    return x.to(target.dtype.element_ty)


@triton.jit
def product(
    count, source, weights, offsets,
    factors, gate, shift, file_shift, rank_shift, embedding, skip, multiplier,
    out, out_levels, result, result_bias,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, CHANNELS: tl.constexpr, ACTIVATION: tl.constexpr,
    DEPTH: tl.constexpr, TAPS: tl.constexpr, SIDE: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    """A convolution of SIDE x SIDE taps, or a dense layer, as one matrix product.

    A dense layer has SIDE 0. It has one tap, or nine if a row of its result is a whole rank.
    `weights` is [WIDTH, TAPS, DEPTH].
    `offsets` takes the source's zero point out of the sums. For a convolution that differs at
    the board's edges, where some taps read nothing: it is [3 kinds of file, 3 of rank, WIDTH].
    """
    # Neighbouring programs take the same rows, which then stay in the GPU's cache.
    TILES_ACROSS: tl.constexpr = (WIDTH + TILE_N - 1) // TILE_N
    m = tl.program_id(0) // TILES_ACROSS * TILE_M + tl.arange(0, TILE_M)
    n = tl.program_id(0) % TILES_ACROSS * TILE_N + tl.arange(0, TILE_N)
    k = tl.arange(0, TILE_K)
    file, rank = m % 81 // 9, m % 9
    # Columns past the last read the first ones' weights again, and are never stored.
    columns = weights + (n % WIDTH)[None, :] * (TAPS * DEPTH) + k[:, None]
    SUM: tl.constexpr = tl.int32 if weights.dtype.element_ty == tl.int8 else tl.float32
    if offsets is None:
        sums = tl.full((TILE_M, TILE_N), 0, SUM)
    elif SIDE == 0:
        sums = tl.broadcast_to(tl.load(offsets + n % WIDTH)[None, :], (TILE_M, TILE_N))
    else:
        kind = (file + 6) // 7 * 3 + (rank + 6) // 7  # each is 0 for the first, and 2 for the last
        sums = tl.load(offsets + kind[:, None] * WIDTH + (n % WIDTH)[None, :])

    TILES_DEEP: tl.constexpr = (DEPTH + TILE_K - 1) // TILE_K
    for index in range(TAPS * TILES_DEEP):
        tap, first = index // TILES_DEEP, index % TILES_DEEP * TILE_K
        row, exists = m, m < count * ROWS
        if SIDE > 0:
            across, up = tap // SIDE - SIDE // 2, tap % SIDE - SIDE // 2
            to_file, to_rank = file + across, rank + up
            exists &= (to_file >= 0) & (to_file < 9) & (to_rank >= 0) & (to_rank < 9)
            row += across * 9 + up
        elif TAPS == 9:
            row = m // 9 * 81 + tap * 9 + rank
        if DEPTH % TILE_K == 0:
            a = tl.load(source + row[:, None] * DEPTH + first + k[None, :], exists[:, None], 0)
            b = tl.load(columns + tap * DEPTH + first)
        else:
            in_depth = first + k < DEPTH
            inside = exists[:, None] & in_depth[None, :]
            a = tl.load(source + row[:, None] * DEPTH + first + k[None, :], inside, 0)
            b = tl.load(columns + tap * DEPTH + first, in_depth[:, None], 0)
        sums = tl.dot(a.to(b.dtype), b, sums, out_dtype=SUM)

    _finish(
        sums, m, n, count,
        factors, gate, shift, file_shift, rank_shift, embedding, skip, multiplier,
        out, out_levels, result, result_bias,
        ROWS, WIDTH, CHANNELS, ACTIVATION,
    )  # fmt: skip


@triton.jit
def gather(
    count, source,
    factors, gate, shift, file_shift, rank_shift, embedding, skip, multiplier,
    out, out_levels, result, result_bias,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, CHANNELS: tl.constexpr, ACTIVATION: tl.constexpr,
    POOL: tl.constexpr, PACKED: tl.constexpr, TILE_M: tl.constexpr, TILE_N: tl.constexpr,
):  # fmt: skip
    """A step with no weights: a copy, the input's bits, or the sum or maximum over a board."""
    TILES_ACROSS: tl.constexpr = (WIDTH + TILE_N - 1) // TILE_N
    m = tl.program_id(0) // TILES_ACROSS * TILE_M + tl.arange(0, TILE_M)
    n = tl.program_id(0) % TILES_ACROSS * TILE_N + tl.arange(0, TILE_N)
    inside = (m < count * ROWS)[:, None] & (n < WIDTH)[None, :]
    if PACKED:
        first = m // 81 * PACKED_WORDS + m % 81 * 2
        if ROWS == 1:
            first = m * PACKED_WORDS + FIRST_HAND_WORD
        words = source + first[:, None] + (n // 32)[None, :]
        x = tl.load(words, inside, 0) >> (n % 32)[None, :] & 1
    elif POOL == "":
        x = tl.load(source + m[:, None] * WIDTH + n[None, :], inside, 0)
    else:
        boards = source + m[:, None] * (81 * WIDTH) + n[None, :]
        x = tl.load(boards, inside, 0).to(tl.float32)
        for square in tl.range(1, 81, loop_unroll_factor=8):
            more = tl.load(boards + square * WIDTH, inside, 0).to(tl.float32)
            x = x + more if POOL == "sum" else tl.maximum(x, more)
    _finish(
        x, m, n, count, factors, gate, shift, file_shift, rank_shift, embedding, skip, multiplier,
        out, out_levels, result, result_bias,
        ROWS, WIDTH, CHANNELS, ACTIVATION,
    )  # fmt: skip


@triton.jit
def attention(
    count, source, weights, score_bias, epsilon,
    factors, gate, shift, file_shift, rank_shift, embedding, skip, multiplier,
    out, out_levels, result, result_bias,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, CHANNELS: tl.constexpr, ACTIVATION: tl.constexpr,
    HEADS: tl.constexpr, SIZE: tl.constexpr, GATED: tl.constexpr, SOURCE_WIDTH: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr,
):  # fmt: skip
    """TILE_M queries of one head of one position, which has SIZE channels, against all 81 keys.

    The two products take FP16 and sum in FP32. The norms and softmax are in FP32.
    """
    TILES_DOWN: tl.constexpr = (81 + TILE_M - 1) // TILE_M
    PART: tl.constexpr = HEADS * SIZE  # from q to k, from k to v, and from v to g
    position = tl.program_id(0) // (TILES_DOWN * HEADS)
    head = tl.program_id(0) // TILES_DOWN % HEADS
    query, key = tl.program_id(0) % TILES_DOWN * TILE_M + tl.arange(0, TILE_M), tl.arange(0, 128)
    is_query, is_key = query < 81, key < 81
    board = source + position * (81 * SOURCE_WIDTH) + head * SIZE

    scores = tl.full((TILE_M, 128), 0, tl.float32)
    q_squares, k_squares = tl.full((TILE_M,), 0, tl.float32), tl.full((128,), 0, tl.float32)
    for first in range(0, SIZE, TILE_N):
        c = first + tl.arange(0, TILE_N)
        in_head = c < SIZE
        queries = board + query[:, None] * SOURCE_WIDTH + c[None, :]
        q = tl.load(queries, is_query[:, None] & in_head[None, :], 0).to(tl.float32)
        keys = board + PART + key[None, :] * SOURCE_WIDTH + c[:, None]
        k = tl.load(keys, is_key[None, :] & in_head[:, None], 0)
        if epsilon is not None:
            q_squares += tl.reduce(q * q, 1, tl.standard._sum_combine)
            k_squares += tl.reduce(k.to(tl.float32) * k.to(tl.float32), 0, tl.standard._sum_combine)
        q *= tl.load(weights + head * SIZE + c, in_head, 0)[None, :]
        scores = tl.dot(_stored(q, source), k, scores)
    if epsilon is not None:
        scores *= tl.rsqrt(q_squares / SIZE + tl.load(epsilon))[:, None]
        scores *= tl.rsqrt(k_squares / SIZE + tl.load(epsilon))[None, :]
    if score_bias is not None:
        biases = score_bias + (head * 81 + query)[:, None] * 81 + key[None, :]
        scores += tl.load(biases, is_query[:, None] & is_key[None, :], 0)
    scores = tl.where(is_key[None, :], scores, -3e38)
    powers = tl.exp(scores - tl.reduce(scores, 1, tl.standard._elementwise_max)[:, None])
    shares = (powers / tl.reduce(powers, 1, tl.standard._sum_combine)[:, None]).to(tl.float16)

    # A row or a column past the tensor's end is not stored. The last head fills the padding.
    m = tl.where(is_query, position * 81 + query, count * 81)
    for first in range(0, SIZE + WIDTH - PART, TILE_N):
        c = first + tl.arange(0, TILE_N)
        in_head = c < SIZE
        values = board + 2 * PART + key[:, None] * SOURCE_WIDTH + c[None, :]
        x = tl.dot(shares, tl.load(values, is_key[:, None] & in_head[None, :], 0))
        if GATED:
            gates = board + 3 * PART + query[:, None] * SOURCE_WIDTH + c[None, :]
            g = tl.load(gates, is_query[:, None] & in_head[None, :], 0).to(tl.float32)
            x /= 1.0 + tl.exp(tl.minimum(-g, 80.0))
        n = tl.where(in_head | (head == HEADS - 1), head * SIZE + c, WIDTH)
        _finish(
            x, m, n, count,
            factors, gate, shift, file_shift, rank_shift, embedding, skip, multiplier,
            out, out_levels, result, result_bias, ROWS, WIDTH, CHANNELS, ACTIVATION,
        )  # fmt: skip
