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

namespace native {

constexpr int BLOCK = 16;  // channels that the kernels take together
constexpr int SQUARES = 81;
constexpr int CACHE_LINE = 64;
constexpr int64_t NONE = -1;

// steps.py mirrors the first two, and layout.py the third.
enum Kind {
    HANDS, STEM_INT8, STEM_FLOAT, CONV_INT8, CONV_FLOAT, DENSE_INT8, DENSE, ATTENTION, COPY,
    DEQUANTIZE, MEAN, MAX, POLICY, VALUE
};
enum Activation { LINEAR, RELU, SWISH, SIGMOID, RAW_SUMS };  // the last is for tests

// A layer computes x, then activation((x * scale + bias) * gate + shift + skip).
struct Layer {
    int64_t kind, activation;
    int64_t rows, inputs, outputs;
    int64_t least_level;  // of its INT8 result, whose greatest is 255 more
    // Byte offsets of constants. All but the weights are floats, one for each output.
    int64_t weights, scale, bias;
    int64_t slope;  // multiplies the input of swish's sigmoid
    int64_t skip_step, out_steps_in_one;
    // Byte offsets of tensors in the calling thread's memory. `gate` and `shift` are vectors.
    int64_t source, gate, shift, skip, skip_levels, out, out_levels;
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

    template <class T> const T* constant(int64_t offset) const {
        return reinterpret_cast<const T*>(constants + offset);
    }
    template <class T> T* tensor(int64_t offset) const {
        return reinterpret_cast<T*>(memory + offset);
    }
};

// A kind of arithmetic: the type of an input and of a sum, and a vector of each.
template <class In, class Ins, class Out, class Outs> struct Arithmetic {
    using Input = In;
    using Inputs = Ins;
    using Output = Out;
    using Outputs = Outs;
};

// Each needs more of the processor than the last. layout.py mirrors them.
enum Kernels { PORTABLE, AVX2, AVX512 };

void run_portable(const Job& job);
void run_avx2(const Job& job);
void run_avx512(const Job& job);

}  // namespace native
