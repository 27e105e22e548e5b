// The kernels for Arm with the dot product instructions: Apple's M1, Graviton 2, Raspberry Pi 5.
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

// Before version 16, Clang offers the intrinsics only if the whole build is for them.
#if defined(__clang__) && !defined(__ARM_FEATURE_DOTPROD)
#define COMPILER_HAS_DOTPROD (__clang_major__ >= 16)
#else
#define COMPILER_HAS_DOTPROD 1
#endif

#if NATIVE_ARM64 && COMPILER_HAS_DOTPROD
#if defined(__clang__)
#define TARGET "dotprod"
#else
#define TARGET "arch=armv8.2-a+dotprod"
#endif
#include "target_begin.h"

namespace native {
namespace {

#include "neon_vectors.h"

constexpr int INTERLEAVED_ROWS = 1;

KERNEL Sums load_operand(const int8_t* from) { return {vreinterpretq_u32_s8(vld1q_s8(from))}; }
KERNEL void load_four(const int8_t* from, Sums* to) {
    const int8x16x4_t four = vld1q_s8_x4(from);
    for (int i = 0; i < 4; ++i) to[i].v = vreinterpretq_u32_s8(four.val[i]);
}
template <int LANE> KERNEL void accumulate(Sums& sums, Sums inputs, Sums weights) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]"
                 : "+w"(sums.v)
                 : "w"(weights.v), "w"(inputs.v), "i"(LANE));
}

#include "neon_matmul.h"
#include "network.h"

}  // namespace

const RunLayers neon_dotprod = run_layers;

}  // namespace native

#include "target_end.h"
#else
const native::RunLayers native::neon_dotprod = nullptr;
#endif
