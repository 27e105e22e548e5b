// The two products of passes.cpp with their operands rounded to bfloat16, which AVX-512 multiplies
// in pairs. The transforms and the sums stay in FP32. Winograd's method magnifies the rounding
// about six times, to 1 or 2% of an output: far less than a batch's own noise.
#include <algorithm>
#include <cstring>

#include "layer.h"
#include "passes.h"

#if defined(__clang__)
#define COMPILER_HAS_BF16 (__clang_major__ >= 14)
#elif defined(__GNUC__)
#define COMPILER_HAS_BF16 (__GNUC__ >= 11)
#else
#define COMPILER_HAS_BF16 0
#endif

#if !NATIVE_X86_64 || !COMPILER_HAS_BF16
const passes::Products passes::bf16{};
#else
#define TARGET "avx2,fma,avx512f,avx512bw,avx512vl,avx512vnni,avx512bf16"
#include "target_begin.h"

namespace passes {
namespace {

using namespace native;

#include "avx512_vectors.h"
#include "winograd.h"
#include "widen.h"

constexpr int WIDTH = 2 * BLOCK;

// Two bfloat16 numbers, whose products with another two are added together. A convolution pairs
// channels that are a block apart, and a weight's gradient pairs neighbouring positions.
using Pair = uint32_t __attribute__((may_alias));

// A block of pairs, before rounding.
struct Pairs {
    Floats a, b;
    static KERNEL Pairs all(float value) { return {Floats::all(value), Floats::all(value)}; }
    static KERNEL Pairs load(const float* from) {
        return {Floats::load(from), Floats::load(from + BLOCK)};
    }
    KERNEL Pairs operator+(Pairs other) const { return {a + other.a, b + other.b}; }
    KERNEL Pairs operator-(Pairs other) const { return {a - other.a, b - other.b}; }
    KERNEL void store(Pair* to) const {
        const __m512i order =
            _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8, 23, 7,
                             22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
        _mm512_storeu_si512(
            to, _mm512_permutexvar_epi16(order, (__m512i)_mm512_cvtne2ps_pbh(b.v, a.v)));
    }
};

// The sums of ROWS rows for two blocks of outputs.
template <int ROWS> struct PairSums {
    Floats low, high;
    PairSums<ROWS - 1> rest;

    KERNEL void clear() { low = high = Floats::all(0), rest.clear(); }
    KERNEL void load(const float* from, int64_t apart) {
        low = Floats::load(from), high = Floats::load(from + apart), rest.load(from + BLOCK, apart);
    }
    KERNEL void store(float* to, int64_t apart) const {
        low.store(to), high.store(to + apart), rest.store(to + BLOCK, apart);
    }
    KERNEL void add(const Pair* row, int64_t stride, __m512i first, __m512i second) {
        const __m512bh input = (__m512bh)_mm512_set1_epi32(int(*row));
        low.v = _mm512_dpbf16_ps(low.v, input, (__m512bh)first);
        high.v = _mm512_dpbf16_ps(high.v, input, (__m512bh)second);
        rest.add(row + stride, stride, first, second);
    }
    KERNEL void add(const Pair* row, int64_t stride, const Pair* by) {
        add(row, stride, _mm512_loadu_si512(by), _mm512_loadu_si512(by + BLOCK));
    }
};
template <> struct PairSums<0> {
    KERNEL void clear() {}
    KERNEL void load(const float*, int64_t) {}
    KERNEL void store(float*, int64_t) const {}
    KERNEL void add(const Pair*, int64_t, __m512i, __m512i) {}
};

// One block of each of two boards [81][channels] -> out [25, `point` apart][9][BLOCK].
void spread_pairs(const float* a, const float* b, int64_t channels, Pair* out, int64_t point) {
    alignas(CACHE_LINE) float half[15 * 9 * WIDTH];
    for (int rank = 0; rank < 9; ++rank)
        for (int side = 0; side < 2; ++side)
            spread_line<Floats>((side ? b : a) + rank * channels, 9 * channels,
                                half + rank * WIDTH + side * BLOCK, 45 * WIDTH, 9 * WIDTH);
    for (int tile = 0; tile < 3; ++tile)
        for (int i = 0; i < 5; ++i)
            spread_line<Pairs>(half + (5 * tile + i) * 9 * WIDTH, WIDTH,
                               out + 5 * i * point + 3 * tile * BLOCK, BLOCK, point);
}

// The same with the transpose of A -> out [25, `point` apart][9, WIDTH apart][BLOCK].
void widen_pairs(const float* a, const float* b, int64_t channels, Pair* out, int64_t point) {
    alignas(CACHE_LINE) float half[5 * 3 * WIDTH];
    for (int tile = 0; tile < TILES; ++tile) {
        for (int rank = 0; rank < 3; ++rank)
            for (int side = 0; side < 2; ++side) {
                const float* in =
                    (side ? b : a) + (27 * (tile / 3) + 3 * (tile % 3) + rank) * channels;
                widen(Floats::load(in), Floats::load(in + 9 * channels),
                      Floats::load(in + 18 * channels), half + rank * WIDTH + side * BLOCK,
                      3 * WIDTH);
            }
        for (int i = 0; i < 5; ++i) {
            const float* in = half + 3 * i * WIDTH;
            widen(Pairs::load(in), Pairs::load(in + WIDTH), Pairs::load(in + 2 * WIDTH),
                  out + 5 * i * point + tile * WIDTH, point);
        }
    }
}

// [block][25][inputs][BLOCK] -> [two blocks][25][inputs / 2][WIDTH].
void round_weights(const float* points, Sizes sizes, Pair* out) {
    const int64_t block = POINTS * sizes.inputs * BLOCK;
    for (int64_t c = 0; c < sizes.outputs; c += WIDTH, points += 2 * block)
        for (int64_t first = 0; first < block; first += WIDTH * BLOCK)
            for (int i = 0; i < BLOCK; ++i)
                for (int side = 0; side < 2; ++side, out += BLOCK) {
                    const float* in = points + side * block + first + i * BLOCK;
                    Pairs{Floats::load(in), Floats::load(in + BLOCK * BLOCK)}.store(out);
                }
}

// Fetches a group's boards between the multiplications, a part at a time.
struct Ahead {
    const float *next, *end;
    int64_t part;

    KERNEL Ahead(const float* tensor, Sizes sizes, int64_t first, int64_t channels, int64_t parts) {
        const auto at = [&](int64_t p) {
            return tensor + std::min(p, sizes.count) * SQUARES * channels;
        };
        next = at(first), end = at(first + GROUP), part = (end - next) / BLOCK / parts + 1;
    }
    KERNEL void step() {
        for (int64_t i = 0; i < part && next < end; ++i, next += BLOCK)
            _mm_prefetch(next, _MM_HINT_T1);
    }
};

// A position's patches [blocks][9][BLOCK] x weights [blocks * BLOCK][WIDTH].
KERNEL void multiply_tiles(const Pair* patches, int64_t blocks, const Pair* weights, float* out,
                           int64_t apart) {
    PairSums<TILES> sums;
    sums.clear();
    for (; blocks > 0; --blocks, patches += TILES * BLOCK)
#pragma GCC unroll 1
        for (int i = 0; i < BLOCK; ++i, weights += WIDTH) sums.add(patches + i, BLOCK, weights);
    sums.store(out, apart);
}

void convolve(const float* x, const float* points, Sizes sizes, float* scratch, float* y) {
    const int64_t inputs = sizes.inputs, blocks = inputs / WIDTH, position = TILES * inputs / 2;
    // The extra keeps points out of one cache set.
    const int64_t in_point = GROUP * position + BLOCK, out_point = (GROUP * TILES + 1) * BLOCK;
    float* products = scratch;
    Pair* patches = reinterpret_cast<Pair*>(products + 2 * POINTS * out_point);
    Pair* rounded = patches + POINTS * in_point;
    alignas(CACHE_LINE) float board[SQUARES * BLOCK];
    round_weights(points, sizes, rounded);
    for (int64_t first = 0; first < sizes.count; first += GROUP) {
        const int64_t count = std::min<int64_t>(GROUP, sizes.count - first);
        for (int64_t p = 0; p < count; ++p)
            for (int64_t block = 0; block < blocks; ++block) {
                const float* in = x + (first + p) * SQUARES * inputs + block * WIDTH;
                spread_pairs(in, in + BLOCK, inputs, patches + p * position + block * TILES * BLOCK,
                             in_point);
            }
        const Pair* weights = rounded;
        const int64_t parts = sizes.outputs / WIDTH * POINTS * count;
        Ahead next_x(x, sizes, first + GROUP, inputs, parts);
        Ahead own_y(y, sizes, first, sizes.outputs, (parts + 1) / 2);
        for (int64_t c = 0; c < sizes.outputs; c += WIDTH) {
            for (int point = 0; point < POINTS; ++point, weights += inputs * BLOCK)
                for (int64_t p = 0; p < count; ++p) {
                    next_x.step(), own_y.step();
                    multiply_tiles(patches + point * in_point + p * position, blocks, weights,
                                   products + point * out_point + p * TILES * BLOCK,
                                   POINTS * out_point);
                }
            for (int64_t p = 0; p < count; ++p)
                for (int side = 0; side < 2; ++side) {
                    gather_board<Floats>(products + side * POINTS * out_point + p * TILES * BLOCK,
                                         out_point, board);
                    float* out = y + (first + p) * SQUARES * sizes.outputs + c + side * BLOCK;
                    for (int square = 0; square < SQUARES; ++square)
                        Floats::load(board + square * BLOCK).store(out + square * sizes.outputs);
                }
        }
    }
}

void add_weight_gradient(const float* x, const float* dy, Sizes sizes, float* scratch,
                         float* points) {
    constexpr int ROWS = BLOCK / 2, MOST = GROUP / 2 * TILES;
    const int64_t inputs = sizes.inputs, outputs = sizes.outputs, block = POINTS * inputs * BLOCK;
    const int64_t in_point = MOST * inputs + BLOCK, out_point = MOST * WIDTH + BLOCK;
    Pair* widened = reinterpret_cast<Pair*>(scratch);
    Pair* patches = widened + POINTS * out_point;
    // An odd position out is paired with itself, under a gradient of zeros.
    float* zeros = reinterpret_cast<float*>(patches + POINTS * in_point);
    std::fill_n(zeros, SQUARES * outputs, 0.f);
    for (int64_t first = 0; first < sizes.count; first += GROUP) {
        const int64_t count = std::min<int64_t>(GROUP, sizes.count - first);
        for (int64_t p = 0; p < count; p += 2)
            for (int64_t in = 0; in < inputs; in += BLOCK) {
                const float* a = x + (first + p) * SQUARES * inputs + in;
                spread_pairs(a, p + 1 < count ? a + SQUARES * inputs : a, inputs,
                             patches + in * MOST + p / 2 * TILES * BLOCK, in_point);
            }
        const int64_t tiles = (count + 1) / 2 * TILES;
        const int64_t parts = outputs / WIDTH * POINTS * inputs / ROWS;
        Ahead next_x(x, sizes, first + GROUP, inputs, parts);
        Ahead next_dy(dy, sizes, first + GROUP, outputs, parts);
        for (int64_t c = 0; c < outputs; c += WIDTH) {
            for (int64_t p = 0; p < count; p += 2)
                for (int side = 0; side < WIDTH; side += BLOCK) {
                    const float* a = dy + (first + p) * SQUARES * outputs + c + side;
                    widen_pairs(a, p + 1 < count ? a + SQUARES * outputs : zeros, outputs,
                                widened + p / 2 * TILES * WIDTH + side, out_point);
                }
            float* out = points + c / BLOCK * block;
            for (int point = 0; point < POINTS; ++point)
                for (int64_t in = 0; in < inputs; in += ROWS, out += ROWS * BLOCK) {
                    const Pair* rows =
                        patches + point * in_point + in / BLOCK * BLOCK * MOST + in % BLOCK;
                    next_x.step(), next_dy.step();
                    PairSums<ROWS> sums;
                    sums.load(out, block);
                    for (int64_t tile = 0; tile < tiles; ++tile)
                        sums.add(rows + tile * BLOCK, 1,
                                 widened + point * out_point + tile * WIDTH);
                    sums.store(out, block);
                }
        }
    }
}

}  // namespace

const Products bf16{convolve, add_weight_gradient};

}  // namespace passes

#include "target_end.h"
#endif
