// A product of words with a quarter fewer multiplications, by Winograd's inner product of 1968:
//
//     x0 w0 + x1 w1  =  (x0 + w1) (x1 + w0) - x0 x1 - w0 w1.
//
// The last two terms are known once for a row and once for an output. Zen 5 has two vector pipes
// that multiply and two more that only add, so trading a multiplication for two additions pays.
// Four channels of every eight go this way, which loads all four pipes about evenly. A patch plus a
// weight still fits int16 (see winograd.h), so the sums are exact. Include it after matmul.h.
#define HAS_INNER_PRODUCTS

// The sum of x0 x1 for each row. `depth` is a multiple of 32.
void row_terms(const int16_t* rows, int count, int64_t depth, uint32_t* terms) {
    for (int row = 0; row < count; ++row) {
        Sums sums = Sums::all(0);
        for (const int16_t* end = rows + depth; rows != end; rows += 32) {
            const Sums x = load_weights(rows);
            accumulate(Words{}, sums, x, {_mm512_srli_epi64(x.v, 32)});
        }
        const __m256i half =
            _mm256_add_epi32(_mm512_castsi512_si256(sums.v), _mm512_extracti64x4_epi64(sums.v, 1));
        terms[row] = uint32_t(_mm_cvtsi128_si32(
            _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1))));
    }
}

KERNEL void accumulate_two_steps(Sums& sums, Sums x0, Sums x1, Sums w0, Sums w1) {
#if defined(__GNUC__)
    __m512i a, b;  // left to itself, GCC does many additions first and runs out of registers
    asm("vpaddw %3, %6, %1; vpaddw %4, %5, %2; vpdpwssd %1, %2, %0"
        : "+v"(sums.v), "=&v"(a), "=&v"(b)
        : "v"(x0.v), "v"(x1.v), "v"(w0.v), "v"(w1.v));
#else
    accumulate(Words{}, sums, {_mm512_add_epi16(x0.v, w1.v)}, {_mm512_add_epi16(x1.v, w0.v)});
#endif
}

template <int BLOCKS, int ROWS>
KERNEL void start_rows(RowSums<Words, ROWS, BLOCKS>& sums, const uint32_t* first_sums,
                       const uint32_t* terms) {
    if constexpr (ROWS > 0) {
        sums.first.start(first_sums);
        sums.first.low = sums.first.low - Sums::all(*terms);
        sums.first.high = sums.first.high - Sums::all(*terms);
        start_rows(sums.rest, first_sums, terms + 1);
    }
}

template <int BLOCKS, int ROWS, class Weights>
KERNEL void add_two_steps(RowSums<Words, ROWS, BLOCKS>& sums, const int16_t* row, int64_t stride,
                          Weights w0, Weights w1) {
    if constexpr (ROWS > 0) {
        const Sums x0 = broadcast(row), x1 = broadcast(row + 2);
        accumulate_two_steps(sums.first.low, x0, x1, w0.first, w1.first);
        if constexpr (BLOCKS > 1)
            accumulate_two_steps(sums.first.high, x0, x1, w0.second, w1.second);
        add_two_steps(sums.rest, row + stride, stride, w0, w1);
    }
}

// As `multiply`, on the nine tiles of each position. `first_sums` has -w0 w1 for each output.
template <int BLOCKS>
void multiply_tiles(const int16_t* rows, int positions, int64_t depth, const int16_t* all_weights,
                    uint32_t* out, const uint32_t* first_sums, const uint32_t* terms) {
    using Row = BlockSums<Words, BLOCKS>;
    constexpr int ROWS = 9, width = BLOCKS * BLOCK;
    Prefetch ahead{reinterpret_cast<const char*>(all_weights) + 8192 * BLOCKS,
                   (2 * BLOCKS * CACHE_LINE + positions - 1) / positions};
    for (int p = 0; p < positions; ++p, rows += (ROWS - 1) * depth, out += ROWS * width) {
        RowSums<Words, ROWS, BLOCKS> sums;
        start_rows(sums, first_sums, terms + p * ROWS);
        const int16_t* weights = all_weights;
        for (const int16_t* end = rows + depth; rows != end; rows += 8, weights += 8 * width) {
            ahead.step();
            add_two_steps(sums, rows, depth, Row::weights(weights),
                          Row::weights(weights + 2 * width));
            ahead.step();
            sums.add(rows + 4, depth, Row::weights(weights + 4 * width));
            sums.add(rows + 6, depth, Row::weights(weights + 6 * width));
        }
        sums.store(out);
    }
}
