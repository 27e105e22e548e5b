// The kernels for x86 with AVX-VNNI, as in Intel's laptops since Alder Lake.
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

#if defined(__clang__)
#define COMPILER_HAS_AVX_VNNI (__clang_major__ >= 14)
#elif defined(__GNUC__)
#define COMPILER_HAS_AVX_VNNI (__GNUC__ >= 11)
#else
#define COMPILER_HAS_AVX_VNNI (_MSC_VER >= 1930)
#endif

#if NATIVE_X86_64 && COMPILER_HAS_AVX_VNNI
#define TARGET "avx2,fma,avxvnni"
#include "target_begin.h"

namespace native {
namespace {

#include "avx2_vectors.h"

using Direct = UnsignedBytes;

// Given the intrinsics, GCC copies the sums from register to register.
KERNEL void accumulate(Words, Sums& sums, Sums input, Sums weights) {
#if defined(__GNUC__)
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.v) : "x"(input.v), "x"(weights.v));
#else
    sums.v = _mm256_dpwssd_avx_epi32(sums.v, input.v, weights.v);
#endif
}
KERNEL void accumulate(UnsignedBytes, Sums& sums, Sums input, Sums weights) {
#if defined(__GNUC__)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.v) : "x"(input.v), "x"(weights.v));
#else
    sums.v = _mm256_dpbusd_avx_epi32(sums.v, input.v, weights.v);
#endif
}

#include "matmul.h"
#include "network.h"

}  // namespace

const RunLayers avx_vnni = run_layers;

}  // namespace native

#include "target_end.h"
#else
const native::RunLayers native::avx_vnni = nullptr;
#endif
