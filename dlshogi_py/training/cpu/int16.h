// The two products of passes.cpp in 16-bit integers, of which a processor multiplies twice as many
// as floats. Boards are rounded before Winograd's transforms, which are then exact. Each step size
// follows from the numbers themselves, and is just large enough that no sum can overflow.
// Include it after the vector types and `accumulate`.
#include "matmul.h"
#include "exponential.h"
#include "winograd.h"
#include "widen.h"

constexpr int PANEL = PANEL_BLOCKS * BLOCK;
constexpr float LEAST_STEP = 1e-15f;  // so that a board of zeros is not divided by zero

// A convolution. The transform multiplies a board's largest value by 36 at most, which leaves it
// within 2^15. The weights of one sum add up to about 2^15 in magnitude, so the sum is near 2^30.
constexpr float BOARD_LEVELS = 910, WEIGHT_LEVELS = 32000;
constexpr int CONVOLVED = 4;  // positions at a time; more would not stay in the second cache

// A weight's gradient. These are the lengths, as vectors, of one channel over a GROUP of positions.
// The transforms multiply them by at most 28 and 21, so a sum stays under 2^31 by the
// Cauchy-Schwarz inequality. One transformed value is at most 14 and 21 times the length.
constexpr float INPUT_LENGTH = 2300, GRADIENT_LENGTH = 1500;

KERNEL Floats magnitude(Floats x) { return larger(x, Floats::all(0) - x); }

struct Block {
    Floats v[PARTS];

    static KERNEL Block all(float value) {
        Block block;
        for (Floats& part : block.v) part = Floats::all(value);
        return block;
    }
    static KERNEL Block times(const float* from, const Block& factor) {
        Block block;
        for (int i = 0; i < PARTS; ++i) block.v[i] = Floats::load(from + i * LANES) * factor.v[i];
        return block;
    }
    // Stores the steps that make this block `levels` large, and becomes their inverses.
    KERNEL void to_steps(float levels, float* steps) {
        for (int i = 0; i < PARTS; ++i) {
            const Floats step = v[i] / Floats::all(levels) + Floats::all(LEAST_STEP);
            step.store(steps + i * LANES);
            v[i] = Floats::all(1) / step;
        }
    }
};

// Rounds both, and interleaves them: a product adds each pair of neighbouring words.
KERNEL void store_pairs(int16_t* to, const Block& first, const Block& second) {
    const __m256i a = rounded(first.v), b = rounded(second.v);
    const __m256i low = _mm256_unpacklo_epi16(a, b), high = _mm256_unpackhi_epi16(a, b);
    store_bits(to, _mm256_permute2x128_si256(low, high, 0x20));
    store_bits(to + BLOCK, _mm256_permute2x128_si256(low, high, 0x31));
}

// [block][25][inputs][BLOCK] -> words [panel][25][inputs / 2][PANEL][2], steps [block][25][BLOCK].
void round_weights(const float* points, Sizes sizes, int16_t* words, float* steps) {
    const int64_t inputs = sizes.inputs;
    for (int64_t block = 0; block < sizes.outputs / BLOCK; ++block)
        for (int point = 0; point < POINTS; ++point, points += inputs * BLOCK, steps += BLOCK) {
            Block factor = Block::all(0);
            for (int64_t in = 0; in < inputs; ++in)
                for (int i = 0; i < PARTS; ++i)
                    factor.v[i] =
                        factor.v[i] + magnitude(Floats::load(points + in * BLOCK + i * LANES));
            factor.to_steps(WEIGHT_LEVELS, steps);
            int16_t* out = words + (block / PANEL_BLOCKS * POINTS + point) * inputs * PANEL +
                           block % PANEL_BLOCKS * 2 * BLOCK;
            for (int64_t in = 0; in < inputs; in += 2)
                store_pairs(out + in * PANEL, Block::times(points + in * BLOCK, factor),
                            Block::times(points + (in + 1) * BLOCK, factor));
        }
}

// Returns the step, which is NaN if any value is.
float round_board(const float* board, int64_t size, int16_t* words) {
    constexpr int CHAINS = 2 * PARTS;
    const Floats zero = Floats::all(0);
    Floats most[CHAINS], invalid[CHAINS];  // a maximum would drop a NaN, but its product keeps it
    for (int i = 0; i < CHAINS; ++i) most[i] = invalid[i] = zero;
    for (int64_t at = 0; at < size; at += CHAINS * LANES)
        for (int i = 0; i < CHAINS; ++i) {
            const Floats value = Floats::load(board + at + i * LANES);
            most[i] = larger(most[i], magnitude(value));
            invalid[i] = multiply_add(value, zero, invalid[i]);
        }
    alignas(CACHE_LINE) float lanes[2][CHAINS * LANES];
    for (int i = 0; i < CHAINS; ++i)
        most[i].store(lanes[0] + i * LANES), invalid[i].store(lanes[1] + i * LANES);
    float largest = 0, nan = 0;
    for (int i = 0; i < CHAINS * LANES; ++i)
        largest = std::max(largest, lanes[0][i]), nan += lanes[1][i];
    const float step = largest / BOARD_LEVELS + LEAST_STEP + nan;
    const Block factor = Block::all(1 / step);
    for (int64_t at = 0; at < size; at += BLOCK)
        store_words(words + at, Block::times(board + at, factor).v);
    return step;
}

// One block of sums [25, `point` apart][9][PANEL], with steps [25][BLOCK] -> board [81][channels].
void gather_floats(const uint32_t* sums, int64_t point, const float* steps, float board_step,
                   float* board, int64_t channels) {
    const Floats scale = Floats::all(board_step);
    for (int tile = 0; tile < TILES; ++tile)
        for (int c = 0; c < BLOCK; c += LANES) {
            Floats half[3][5];
            for (int i = 0; i < 5; ++i) {
                Floats m[5];
                for (int j = 0; j < 5; ++j)
                    m[j] = load_floats(sums + (5 * i + j) * point + tile * PANEL + c) *
                           Floats::load(steps + (5 * i + j) * BLOCK + c);
                const Three<Floats> line(m[0], m[1], m[2], m[3], m[4]);
                half[0][i] = line.first, half[1][i] = line.second, half[2][i] = line.third;
            }
            float* out = board + (27 * (tile / 3) + 3 * (tile % 3)) * channels + c;
            for (const auto& m : half) {
                const Three<Floats> line(m[0], m[1], m[2], m[3], m[4]);
                (line.first * scale).store(out);
                (line.second * scale).store(out + 9 * channels);
                (line.third * scale).store(out + 18 * channels);
                out += channels;
            }
        }
}

// Spreads the fetching of `floats` numbers evenly over `steps` steps.
KERNEL Prefetch fetching(const float* from, int64_t floats, int64_t steps) {
    return {reinterpret_cast<const char*>(from), int((floats * sizeof *from + steps - 1) / steps)};
}

void convolve_words(const float* x, const float* points, Sizes sizes, float* scratch, float* y) {
    constexpr int MOST = CONVOLVED * TILES;
    const int64_t inputs = sizes.inputs, outputs = sizes.outputs;
    // The extra keeps points out of one cache set.
    const int64_t in_point = MOST * inputs + 2 * BLOCK, out_point = MOST * PANEL + BLOCK;
    float* steps = scratch;
    uint32_t* sums = reinterpret_cast<uint32_t*>(steps + POINTS * outputs);
    int16_t* patches = reinterpret_cast<int16_t*>(sums + POINTS * out_point);
    int16_t *words = patches + POINTS * in_point, *board = words + POINTS * inputs * outputs;
    round_weights(points, sizes, words, steps);
    for (int64_t first = 0; first < sizes.count; first += CONVOLVED) {
        const int count = int(std::min<int64_t>(CONVOLVED, sizes.count - first));
        float board_steps[CONVOLVED];
        for (int p = 0; p < count; ++p, x += SQUARES * inputs) {
            board_steps[p] = round_board(x, SQUARES * inputs, board);
            spread_board<WideShorts>(board, inputs, patches + p * TILES * inputs, in_point);
        }
        // Twelve of the points fetch the next group's boards, and twelve the place of its results.
        const int64_t turns = 12 * (outputs / BLOCK) * (MOST / MAX_ROWS) * (inputs / 4);
        Prefetch ahead[2] = {
            fetching(y + count * SQUARES * outputs, CONVOLVED * SQUARES * outputs, turns),
            fetching(x, CONVOLVED * SQUARES * inputs, turns)};
        const int16_t* weights = words;
        for (int64_t c = 0; c < outputs; c += PANEL) {
            for (int point = 0; point < POINTS; ++point, weights += inputs * PANEL)
                for (int row = 0; row < count * TILES; row += MAX_ROWS) {
                    Prefetch next = ahead[point % 2];  // a copy can stay in registers
                    multiply_rows<Words, PANEL_BLOCKS, MAX_ROWS>(
                        patches + point * in_point + row * inputs, count * TILES - row, inputs,
                        inputs, weights, sums + point * out_point + row * PANEL, nullptr, 0, next);
                    ahead[point % 2] = next;
                }
            for (int p = 0; p < count; ++p)
                for (int side = 0; side < PANEL; side += BLOCK)
                    gather_floats(sums + p * TILES * PANEL + side, out_point,
                                  steps + (c + side) * POINTS, board_steps[p],
                                  y + p * SQUARES * outputs + c + side, outputs);
        }
        y += count * SQUARES * outputs;
    }
}

// boards [count][81][channels] -> words [pair of positions][81][channels][2], and a step for each
// channel that makes it `length` long. An odd position out is paired with zeros.
void round_channels(const float* boards, int count, int64_t channels, float length, int16_t* words,
                    float* steps) {
    for (int64_t c = 0; c < channels; c += BLOCK) {
        Block squares[3] = {Block::all(0), Block::all(0), Block::all(0)}, factor;
        for (int row = 0; row < count * SQUARES; row += 3)
            for (int k = 0; k < 3; ++k)
                for (int i = 0; i < PARTS; ++i) {
                    const Floats v = Floats::load(boards + (row + k) * channels + c + i * LANES);
                    squares[k].v[i] = multiply_add(v, v, squares[k].v[i]);
                }
        for (int i = 0; i < PARTS; ++i)
            factor.v[i] = square_root(squares[0].v[i] + squares[1].v[i] + squares[2].v[i]);
        factor.to_steps(length, steps + c);
        for (int p = 0; p < count; p += 2)
            for (int square = 0; square < SQUARES; ++square) {
                const float* in = boards + (p * SQUARES + square) * channels + c;
                store_pairs(
                    words + (p * SQUARES + 2 * square) * channels + 2 * c, Block::times(in, factor),
                    p + 1 < count ? Block::times(in + SQUARES * channels, factor) : Block::all(0));
            }
    }
}

// One point's gradients, for ROWS inputs and a panel of outputs whose blocks are `block` apart.
template <int ROWS>
KERNEL void add_panel(const int16_t* patches, int64_t inputs, const int16_t* widened, int tiles,
                      const float* in_steps, const float* out_steps, float* out, int64_t block,
                      Prefetch& ahead) {
    RowSums<Words, ROWS, PANEL_BLOCKS> sums;
    sums.clear();
    for (; tiles > 0; --tiles, patches += 2 * inputs, widened += 2 * PANEL) {
        ahead.step();
        sums.add(patches, 2, BlockSums<Words, PANEL_BLOCKS>::weights(widened));
    }
    alignas(CACHE_LINE) uint32_t part[ROWS * PANEL];
    sums.store(part);
    for (int c = 0; c < PANEL; c += LANES) {
        const Floats step = Floats::load(out_steps + c);
        float* to = out + c / BLOCK * block + c % BLOCK;
        for (int row = 0; row < ROWS; ++row, to += BLOCK)
            multiply_add(load_floats(part + row * PANEL + c), step * Floats::all(in_steps[row]),
                         Floats::load(to))
                .store(to);
    }
}

void add_weight_gradient_words(const float* x, const float* dy, Sizes sizes, float* scratch,
                               float* points) {
    constexpr int MOST = GROUP / 2 * TILES, ROWS = 2 * MAX_ROWS / 3;
    const int64_t inputs = sizes.inputs, outputs = sizes.outputs, block = POINTS * inputs * BLOCK;
    const int64_t in_point = 2 * (MOST * inputs + BLOCK), out_point = 2 * (MOST * PANEL + BLOCK);
    float *in_steps = scratch, *out_steps = in_steps + inputs;
    int16_t* patches = reinterpret_cast<int16_t*>(out_steps + outputs);
    int16_t *widened = patches + POINTS * in_point, *boards = widened + POINTS * out_point;
    for (int64_t first = 0; first < sizes.count; first += GROUP) {
        const int count = int(std::min<int64_t>(GROUP, sizes.count - first));
        round_channels(x, count, inputs, INPUT_LENGTH, boards, in_steps);
        for (int p = 0; p < count; p += 2)
            spread_board<WideShorts>(boards + p * SQUARES * inputs, 2 * inputs,
                                     patches + p * TILES * inputs, in_point);
        round_channels(dy, count, outputs, GRADIENT_LENGTH, boards, out_steps);
        x += count * SQUARES * inputs, dy += count * SQUARES * outputs;
        // Twelve of the points fetch the next group's gradients, and twelve its boards.
        const int64_t turns = 12 * (outputs / PANEL) * (inputs / ROWS) * MOST;
        Prefetch ahead[2] = {fetching(dy, GROUP * SQUARES * outputs, turns),
                             fetching(x, GROUP * SQUARES * inputs, turns)};
        for (int64_t c = 0; c < outputs; c += PANEL) {
            for (int p = 0; p < count; p += 2)
                widen_board<WideShorts, 2 * PANEL>(boards + p * SQUARES * outputs + 2 * c,
                                                   2 * outputs, widened + p * TILES * PANEL,
                                                   out_point);
            float* out = points + c / BLOCK * block;
            for (int point = 0; point < POINTS; ++point) {
                Prefetch next = ahead[point % 2];
                for (int64_t in = 0; in < inputs; in += ROWS, out += ROWS * BLOCK)
                    add_panel<ROWS>(patches + point * in_point + 2 * in, inputs,
                                    widened + point * out_point, (count + 1) / 2 * TILES,
                                    in_steps + in, out_steps + c, out, block, next);
                ahead[point % 2] = next;
            }
        }
    }
}
