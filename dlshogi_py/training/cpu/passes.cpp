// Winograd's F(3x3, 3x3) as in inference/native/winograd.h, with its transposes for the gradients.
#include "passes.h"

#include <cstring>
#include <type_traits>
#include <vector>

#include "layer.h"

#if !NATIVE_X86_64
namespace passes {
void spread_weights(const float*, Sizes, bool, float*) {}
void gather_weights(const float*, Sizes, float*) {}
const Products fp32{};
void add_moments(const float*, int64_t, int64_t, double*) {}
void deactivate(Affine, const float*, int64_t, int64_t, float*, double*) {}
void activate(Affine, int64_t, int64_t, float*) {}
void mix(const float*, const float*, const float*, int64_t, int64_t, float*) {}
}  // namespace passes
#else
#define TARGET "avx2,fma"
#include "target_begin.h"

namespace passes {
namespace {

using namespace native;

#include "avx2_vectors.h"
#include "matmul.h"
#include "exponential.h"
#include "winograd.h"
#include "widen.h"

// G / 6, so that the two sides together divide by 36.
constexpr float G[5][3] = {{3 / 6.f, 0, 0},
                           {-3 / 6.f, -3 / 6.f, -3 / 6.f},
                           {1 / 6.f, -1 / 6.f, 1 / 6.f},
                           {1 / 6.f, 2 / 6.f, 4 / 6.f},
                           {0, 0, 1}};

KERNEL Floats tap_in_point(int point, int tap) {
    return Floats::all(G[point / 5][tap / 3] * G[point % 5][tap % 3]);
}

// out [ROWS][BLOCK] += the first ROWS channels of patches, transposed, times widened.
template <int ROWS>
KERNEL void add_products(const float* patches, int64_t channels, const float* widened, int tiles,
                         float* out) {
    RowSums<Real, ROWS> sums;
    sums.clear();
    for (int tile = 0; tile < tiles; ++tile, patches += channels, widened += BLOCK)
        sums.add(patches, 1, BlockSums<Real>::weights(widened));
    alignas(32) float part[ROWS * BLOCK];
    sums.store(part);
    for (int i = 0; i < ROWS * BLOCK; i += 8)
        (Floats::load(out + i) + Floats::load(part + i)).store(out + i);
}

// The patches of a group of positions, and room for one block of their products.
struct Group {
    int count, tiles;
    int64_t in_point, out_point;
    float *products, *patches;

    Group(const float* x, int64_t left, int64_t channels, float* scratch) {
        count = left < GROUP ? int(left) : GROUP;
        tiles = TILES * count;
        in_point = tiles * channels + BLOCK;  // the extra keeps points out of one cache set
        out_point = (tiles | 1) * BLOCK;
        products = scratch;
        patches = scratch + POINTS * out_point;
        for (int p = 0; p < count; ++p)
            spread_board<Floats>(x + p * SQUARES * channels, channels,
                                 patches + p * TILES * channels, in_point);
    }
};

// Three rows of a block at a time, which keeps swish's long chain busy.
constexpr int ROWS = 3;
using Rows = Patch<ROWS>;

KERNEL int64_t offset(int i, int64_t channels) { return i / 2 * channels + i % 2 * 8; }

KERNEL Rows before_activation(const Affine& in, int64_t at, int64_t c, int64_t channels) {
    Rows z;
    EVERY z.v[i] =
        Floats::load(in.y + at + offset(i, channels)) * Floats::load(in.scale + c + i % 2 * 8) +
        Floats::load(in.shift + c + i % 2 * 8);
    if (in.skip) EVERY z.v[i] = z.v[i] + Floats::load(in.skip + at + offset(i, channels));
    return z;
}

KERNEL Rows sigmoid(const Rows& z) {
    Rows s;
    EVERY s.v[i] = z.v[i] * Floats::all(-LOG2_E);
    exp2_plus(s, 1);
    EVERY s.v[i] = Floats::all(1.f) / s.v[i];
    return s;
}

// Floats sum one position, and doubles the batch. All the channels are summed at once, so that a
// position is read in the order of its memory, which the processor then fetches ahead.
struct Totals {
    const int64_t channels;
    std::vector<float> parts;

    explicit Totals(int64_t channels) : channels(channels), parts(2 * channels) {}
    // Adds a block of channels, from `c`, to the first sums and their products with `by` to the second.
    KERNEL void add(int64_t c, const Rows& values, const Rows& by) {
        for (int half = 0; half < 2; ++half) {
            float* at = parts.data() + c + 8 * half;
            Floats first = Floats::load(at), second = Floats::load(at + channels);
            for (int i = half; i < 2 * ROWS; i += 2)
                first = first + values.v[i], second = second + values.v[i] * by.v[i];
            first.store(at), second.store(at + channels);
        }
    }
    KERNEL void flush(double* sums) {
        for (int64_t i = 0; i < 2 * channels; ++i) sums[i] += parts[i], parts[i] = 0;
    }
};

KERNEL Rows load_rows(const float* from, int64_t channels) {
    Rows rows;
    EVERY rows.v[i] = Floats::load(from + offset(i, channels));
    return rows;
}

}  // namespace

void spread_weights(const float* taps, Sizes sizes, bool reversed, float* points) {
    alignas(32) float some[9][8];
    for (int64_t out = 0; out < sizes.outputs; out += 8)
        for (int64_t in = 0; in < sizes.inputs; ++in) {
            for (int lane = 0; lane < 8; ++lane)
                for (int tap = 0; tap < 9; ++tap)
                    some[tap][lane] = reversed
                                          ? taps[(in * sizes.outputs + out + lane) * 9 + 8 - tap]
                                          : taps[((out + lane) * sizes.inputs + in) * 9 + tap];
            float* to = points + (out / BLOCK * POINTS * sizes.inputs + in) * BLOCK + out % BLOCK;
            for (int point = 0; point < POINTS; ++point) {
                Floats sum = Floats::all(0);
                for (int tap = 0; tap < 9; ++tap)
                    sum = sum + tap_in_point(point, tap) * Floats::load(some[tap]);
                sum.store(to + point * sizes.inputs * BLOCK);
            }
        }
}

void gather_weights(const float* points, Sizes sizes, float* taps) {
    alignas(32) float some[8];
    for (int64_t out = 0; out < sizes.outputs; out += 8)
        for (int64_t in = 0; in < sizes.inputs; ++in) {
            const float* from =
                points + (out / BLOCK * POINTS * sizes.inputs + in) * BLOCK + out % BLOCK;
            Floats sums[9];
            for (int tap = 0; tap < 9; ++tap) sums[tap] = Floats::all(0);
            for (int point = 0; point < POINTS; ++point)
                for (int tap = 0; tap < 9; ++tap)
                    sums[tap] = sums[tap] + tap_in_point(point, tap) *
                                                Floats::load(from + point * sizes.inputs * BLOCK);
            for (int tap = 0; tap < 9; ++tap) {
                sums[tap].store(some);
                for (int lane = 0; lane < 8; ++lane)
                    taps[((out + lane) * sizes.inputs + in) * 9 + tap] = some[lane];
            }
        }
}

static void convolve(const float* x, const float* points, Sizes sizes, float* scratch, float* y) {
    alignas(32) float board[SQUARES * BLOCK];
    for (int64_t first = 0; first < sizes.count; first += GROUP) {
        const Group group(x + first * SQUARES * sizes.inputs, sizes.count - first, sizes.inputs,
                          scratch);
        const float* weights = points;
        for (int64_t c = 0; c < sizes.outputs; c += BLOCK) {
            for (int point = 0; point < POINTS; ++point, weights += sizes.inputs * BLOCK)
                multiply<Real>(group.patches + point * group.in_point, group.tiles, sizes.inputs,
                               sizes.inputs, weights, group.products + point * group.out_point);
            for (int p = 0; p < group.count; ++p) {
                gather_board<Floats>(group.products + p * TILES * BLOCK, group.out_point, board);
                float* out = y + (first + p) * SQUARES * sizes.outputs + c;
                for (int square = 0; square < SQUARES; ++square)
                    std::memcpy(out + square * sizes.outputs, board + square * BLOCK,
                                sizeof(float[BLOCK]));
            }
        }
    }
}

static void add_weight_gradient(const float* x, const float* dy, Sizes sizes, float* scratch,
                                float* points) {
    const int64_t inputs = sizes.inputs;
    for (int64_t first = 0; first < sizes.count; first += GROUP) {
        const Group group(x + first * SQUARES * inputs, sizes.count - first, inputs, scratch);
        float* out = points;
        for (int64_t c = 0; c < sizes.outputs; c += BLOCK) {
            for (int p = 0; p < group.count; ++p)
                widen_board<Floats, BLOCK>(dy + (first + p) * SQUARES * sizes.outputs + c,
                                           sizes.outputs, group.products + p * TILES * BLOCK,
                                           group.out_point);
            for (int point = 0; point < POINTS; ++point) {
                const float* patches = group.patches + point * group.in_point;
                const float* widened = group.products + point * group.out_point;
                for (int64_t in = 0; in < inputs; in += BLOCK, out += BLOCK * BLOCK) {
                    add_products<6>(patches + in, inputs, widened, group.tiles, out);
                    add_products<5>(patches + in + 6, inputs, widened, group.tiles,
                                    out + 6 * BLOCK);
                    add_products<5>(patches + in + 11, inputs, widened, group.tiles,
                                    out + 11 * BLOCK);
                }
            }
        }
    }
}

const Products fp32{convolve, add_weight_gradient};

void add_moments(const float* y, int64_t count, int64_t channels, double* sums) {
    Totals totals(channels);
    for (int64_t first = 0; first < count * SQUARES; first += SQUARES) {
        for (int64_t row = first; row < first + SQUARES; row += ROWS)
            for (int64_t c = 0; c < channels; c += BLOCK) {
                const Rows values = load_rows(y + row * channels + c, channels);
                totals.add(c, values, values);
            }
        totals.flush(sums);
    }
}

void activate(Affine in, int64_t count, int64_t channels, float* out) {
    for (int64_t row = 0; row < count * SQUARES; row += ROWS)
        for (int64_t c = 0; c < channels; c += BLOCK) {
            const int64_t at = row * channels + c;
            Rows z = before_activation(in, at, c, channels);
            if (in.swish) {
                const Rows s = sigmoid(z);
                EVERY z.v[i] = z.v[i] * s.v[i];
            } else {
                EVERY z.v[i] = larger(Floats::all(0), z.v[i]);  // in this order a NaN stays one
            }
            EVERY z.v[i].store(out + at + offset(i, channels));
        }
}

void deactivate(Affine in, const float* dout, int64_t count, int64_t channels, float* dz,
                double* sums) {
    const Floats zero = Floats::all(0), one = Floats::all(1.f);
    Totals totals(channels);
    for (int64_t first = 0; first < count * SQUARES; first += SQUARES) {
        for (int64_t row = first; row < first + SQUARES; row += ROWS)
            for (int64_t c = 0; c < channels; c += BLOCK) {
                const int64_t at = row * channels + c;
                Rows slope = before_activation(in, at, c, channels);
                if (in.swish) {
                    const Rows s = sigmoid(slope);
                    EVERY slope.v[i] = s.v[i] * (one + slope.v[i] * (one - s.v[i]));
                } else {
                    EVERY slope.v[i] = {
                        _mm256_and_ps(_mm256_cmp_ps(slope.v[i].v, zero.v, _CMP_GT_OQ), one.v)};
                }
                Rows gradient = load_rows(dout + at, channels);
                EVERY gradient.v[i] = slope.v[i] * gradient.v[i];
                totals.add(c, gradient, load_rows(in.y + at, channels));
                EVERY gradient.v[i].store(dz + at + offset(i, channels));
            }
        totals.flush(sums);
    }
}

void mix(const float* dz, const float* y, const float* factors, int64_t count, int64_t channels,
         float* dy) {
    for (int64_t row = 0; row < count * SQUARES * channels; row += channels)
        for (int64_t c = 0; c < channels; c += 8)
            (Floats::load(dz + row + c) * Floats::load(factors + c) +
             Floats::load(y + row + c) * Floats::load(factors + channels + c) +
             Floats::load(factors + 2 * channels + c))
                .store(dy + row + c);
}

}  // namespace passes

#include "target_end.h"
#endif
