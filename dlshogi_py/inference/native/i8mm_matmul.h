// The product of bytes by `smmla`, which multiplies 8 inputs of two rows by their weights for two
// outputs. So rows come in pairs, 8 bytes of each in turn, and weights are [depth / 8][BLOCK][8].
// Include it before neon_matmul.h.
#define HAS_I8MM

constexpr int INTERLEAVED_ROWS = 2;
constexpr int MAX_PAIRS = 3;  // whose sums take 24 of the 32 registers

KERNEL void put_eight(const int16_t* levels, int16_t shift, int8_t* to) {
    vst1_s8(to, vmovn_s16(vaddq_s16(vld1q_s16(levels), vdupq_n_s16(shift))));
}

// `pairs` is PAIRS at most.
template <int PAIRS, class Parts>
KERNEL void multiply_pairs(const int8_t* rows, int pairs, int64_t stride, int64_t depth,
                           const int8_t* panel, uint32_t* out, const uint32_t* first_sums,
                           int first_stride, const Parts& taps) {
    if constexpr (PAIRS > 1)
        if (pairs < PAIRS)
            return multiply_pairs<PAIRS - 1>(rows, pairs, stride, depth, panel, out, first_sums,
                                             first_stride, taps);
    int32x4_t sums[PAIRS][8];  // each is two outputs of the first row, then of the second
    for (int pair = 0; pair < PAIRS; ++pair)
        for (int part = 0; part < 8; ++part) sums[pair][part] = vdupq_n_s32(0);
    for (int tap = 0; tap < taps.count; ++tap) {
        const int8_t *from = rows + taps.inputs[tap], *weights = panel + taps.weights[tap];
        int64_t k = 0;
        do {
            int8x16_t inputs[PAIRS];
            for (int pair = 0; pair < PAIRS; ++pair)
                inputs[pair] = vld1q_s8(from + 2 * pair * stride + k);
            for (int part = 0; part < 8; ++part) {
                const int8x16_t by = vld1q_s8(weights + 16 * part);
                for (int pair = 0; pair < PAIRS; ++pair)
                    sums[pair][part] = vmmlaq_s32(sums[pair][part], inputs[pair], by);
                if (part % 4 == 3) asm volatile("");  // or GCC loads too far ahead
            }
            k += 16, weights += 8 * BLOCK;
        } while (k != 2 * depth);
    }
    for (int pair = 0; pair < PAIRS; ++pair, out += 2 * BLOCK, first_sums += 2 * first_stride)
        for (int part = 0; part < 4; ++part) {
            const uint64x2_t a = vreinterpretq_u64_s32(sums[pair][2 * part]);
            const uint64x2_t b = vreinterpretq_u64_s32(sums[pair][2 * part + 1]);
            const uint32x4_t first = vld1q_u32(first_sums + 4 * part);
            const uint32x4_t second = vld1q_u32(first_sums + first_stride + 4 * part);
            vst1q_u32(out + 4 * part, vaddq_u32(first, vreinterpretq_u32_u64(vzip1q_u64(a, b))));
            vst1q_u32(out + BLOCK + 4 * part,
                      vaddq_u32(second, vreinterpretq_u32_u64(vzip2q_u64(a, b))));
        }
}

// With an odd count it reads and writes one row more, which its callers leave room for.
template <class Parts>
KERNEL void multiply_in_pairs(const int8_t* rows, int count, int64_t stride, int64_t depth,
                              const int8_t* weights, uint32_t* out, const uint32_t* first_sums,
                              int first_stride, const Parts& taps) {
    for (int pairs = (count + 1) / 2; pairs > 0;
         pairs -= MAX_PAIRS, rows += 2 * MAX_PAIRS * stride, out += 2 * MAX_PAIRS * BLOCK,
             first_sums += 2 * MAX_PAIRS * first_stride)
        multiply_pairs<MAX_PAIRS>(rows, pairs, stride, depth, weights, out, first_sums,
                                  first_stride, taps);
}
