// A product of words with five multiplications for eight, by Winograd's inner product of 1968:
//
//     x0 w0 + x1 w1  =  (x0 + w1) (x1 + w0) - x0 x1 - w0 w1.
//
// The last two terms are known once for a row and once for an output. Zen 5 has two vector pipes
// that multiply and two more that only add, so trading a multiplication for two additions pays.
// Twelve channels of every sixteen go this way, which loads all four pipes about evenly. A patch
// plus a weight fits int16 (see winograd.h), so the sums are exact. Include it after matmul.h.
#define HAS_INNER_PRODUCTS

constexpr int WIDE_BLOCKS = 4;  // blocks of outputs at once: four need the fewest loads

// The sum of x0 x1 for each row. `depth` is a multiple of 32.
void row_terms(const int16_t* rows, int count, int64_t depth, uint32_t* terms) {
    for (int row = 0; row < count; ++row) {
        Sums sums = Sums::all(0);
        for (const int16_t* end = rows + depth; rows != end; rows += 32) {
            const Sums x = load_weights(rows);
            accumulate(Words{}, sums, x, {_mm512_srli_epi64(x.v, 32)});
        }
        terms[row] = uint32_t(_mm512_mask_reduce_add_epi32(0x1515, sums.v));  // each x0's lane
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

template <bool INNER_PRODUCT, int ROWS, int BLOCKS>
KERNEL void add_four_channels(Sums (&sums)[ROWS][BLOCKS], const int16_t* rows, int64_t depth,
                              const int16_t* weights, Prefetch& ahead) {
    Sums w0[BLOCKS], w1[BLOCKS];
    ahead.step();
    for (int b = 0; b < BLOCKS; ++b) {
        w0[b] = load_weights(weights + 2 * b * BLOCK);
        w1[b] = load_weights(weights + 2 * (BLOCKS + b) * BLOCK);
    }
    for (int row = 0; row < ROWS; ++row) {
        const Sums x0 = broadcast(rows + row * depth), x1 = broadcast(rows + row * depth + 2);
        if constexpr (INNER_PRODUCT) {
            for (int b = 0; b < BLOCKS; ++b)
                accumulate_two_steps(sums[row][b], x0, x1, w0[b], w1[b]);
        } else {
            for (int b = 0; b < BLOCKS; ++b) accumulate(Words{}, sums[row][b], x0, w0[b]);
            for (int b = 0; b < BLOCKS; ++b) accumulate(Words{}, sums[row][b], x1, w1[b]);
        }
    }
}

// `count` is ROWS at most.
template <int BLOCKS, int ROWS>
KERNEL void multiply_some_tiles(const int16_t* rows, int count, int64_t depth,
                                const int16_t* weights, uint32_t* out, const uint32_t* first_sums,
                                const uint32_t* terms, Prefetch& ahead) {
    if constexpr (ROWS > 1)
        if (count < ROWS)
            return multiply_some_tiles<BLOCKS, ROWS - 1>(rows, count, depth, weights, out,
                                                         first_sums, terms, ahead);
    Sums sums[ROWS][BLOCKS];
    for (int row = 0; row < ROWS; ++row)
        for (int b = 0; b < BLOCKS; ++b)
            sums[row][b] = Sums::load(first_sums + b * BLOCK) - Sums::all(terms[row]);
    constexpr int width = BLOCKS * BLOCK;
    for (const int16_t* end = rows + depth; rows != end; rows += 16, weights += 16 * width) {
        add_four_channels<true>(sums, rows, depth, weights, ahead);
        add_four_channels<true>(sums, rows + 4, depth, weights + 4 * width, ahead);
        add_four_channels<true>(sums, rows + 8, depth, weights + 8 * width, ahead);
        add_four_channels<false>(sums, rows + 12, depth, weights + 12 * width, ahead);
    }
    for (int row = 0; row < ROWS; ++row)
        for (int b = 0; b < BLOCKS; ++b) sums[row][b].store(out + (row * BLOCKS + b) * BLOCK);
}

// As `multiply`. `first_sums` has -w0 w1 for each output, and `terms` x0 x1 for each row.
template <int BLOCKS>
void multiply_tiles(const int16_t* rows, int count, int64_t depth, const int16_t* weights,
                    uint32_t* out, const uint32_t* first_sums, const uint32_t* terms) {
    constexpr int ROWS = BLOCKS == WIDE_BLOCKS ? 4 : 9;
    const int passes = (count + ROWS - 1) / ROWS;
    Prefetch ahead{reinterpret_cast<const char*>(weights + depth * BLOCKS * BLOCK),
                   (2 * BLOCKS * CACHE_LINE + passes - 1) / passes};
    for (int row = 0; row < count; row += ROWS)
        multiply_some_tiles<BLOCKS, ROWS>(rows + row * depth, count - row, depth, weights,
                                          out + row * BLOCKS * BLOCK, first_sums, terms + row,
                                          ahead);
}
