// A network as the kernels see it: a list of fused layers over one block of constants.
//
// A tensor is [position][row][channel], with 81 rows for a board and 1 for a vector. Channels are
// padded to a multiple of 16. It holds floats, or the levels of an INT8 tensor as int16. A level is
// the INT8 value less its zero point, so that 0 always stands for zero, as the board's edge needs.
#pragma once
#include <cstdint>

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define NATIVE_X86_64 1
#else
#define NATIVE_X86_64 0
#endif
#if defined(__aarch64__) && defined(__GNUC__)
#define NATIVE_ARM64 1
#else
#define NATIVE_ARM64 0
#endif

namespace native {

constexpr int BLOCK = 16;  // channels that the kernels take together
constexpr int SQUARES = 81;
constexpr int CACHE_LINE = 64;
constexpr int64_t NONE = -1;

// fused/steps.py mirrors these two.
enum Kind {
    HANDS, STEM_INT8, STEM_FLOAT, CONV_INT8, CONV_FLOAT, DENSE_INT8, DENSE, ATTENTION, COPY,
    DEQUANTIZE, MEAN, MAX, POLICY, VALUE
};
enum Activation { LINEAR, RELU, SWISH, SIGMOID, RAW_SUMS };  // the last is for tests

// fused/steps.py says what a layer computes.
struct Layer {
    int64_t kind, activation;
    int64_t rows, inputs, outputs;
    int64_t tap_count;        // the source rows that one row of its result reads
    int64_t by_rank;          // whether those of a dense layer are a rank's, and not consecutive
    int64_t direct;           // whether an INT8 convolution does without Winograd's method
    int64_t word_inputs;      // its source's channels if flattened.h runs it, or 0
    int64_t on_tiles;         // whether tile_product.h runs it
    int64_t source_in_tiles, out_in_tiles;  // whether those levels are the bytes of tile_rows.h
    // An INT8 tensor's greatest level is 255 more than its least.
    int64_t least_level, least_source_level;
    int64_t heads, head_channels, gated;  // of attention
    // Byte offsets of constants. From `scale` on they are floats, one for each output.
    int64_t weights, embedding;
    int64_t first_sums;           // what a product starts from: see dense.h and inner_products.h
    int64_t score_bias, epsilon;  // of attention
    int64_t scale, bias;
    int64_t slope;  // multiplies the input of swish's sigmoid
    int64_t skip_step, out_steps_in_one;
    // Byte offsets of tensors in the calling thread's memory.
    int64_t source, gate, shift, file_shift, rank_shift, skip, skip_levels, factor, out, out_levels;
};

struct Job {
    const Layer* layers;
    int layer_count;
    const char* constants;
    char* memory;  // the tensors, then scratch space
    int64_t scratch;
    int count;  // of positions
    const uint8_t* packed;
    float* policy;
    float* value;

    template <class T> const T* constant_or_null(int64_t offset) const {
        return offset == NONE ? nullptr : constant<T>(offset);
    }
    template <class T> const T* constant(int64_t offset) const {
        return reinterpret_cast<const T*>(constants + offset);
    }
    template <class T> T* tensor(int64_t offset) const {
        return reinterpret_cast<T*>(memory + offset);
    }
};

// The types in a matrix product. The 32-bit sums are unsigned, so that wrapping is defined.
template <class In, class By, class Out> struct Arithmetic {
    using Input = In;
    using Weight = By;
    using Output = Out;
};
using Real = Arithmetic<float, float, float>;
using Words = Arithmetic<int16_t, int16_t, uint32_t>;
using UnsignedBytes = Arithmetic<uint8_t, int8_t, uint32_t>;
using SignedBytes = Arithmetic<int8_t, int8_t, uint32_t>;

// One for each .cpp file: null if this compiler, or the kind of processor it is for, has none.
using RunLayers = void (*)(const Job&);
extern const RunLayers portable, avx2, avx_vnni, avx512, avx512_vnni, neon_dotprod, neon_i8mm;
extern const RunLayers amx, amx_twin;

}  // namespace native
