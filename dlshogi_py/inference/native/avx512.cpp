// The kernels for x86 with AVX-512 but no VNNI, as in Skylake-X.
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

#if NATIVE_X86_64
#define TARGET "avx2,fma,avx512f,avx512bw,avx512vl"
#include "target_begin.h"

namespace native {
namespace {

#include "avx512_vectors.h"

using Direct = Words;

KERNEL void accumulate(Words, Sums& sums, Sums input, Sums weights) {
#if defined(__GNUC__)
    // Left to itself, GCC reorders these until it runs out of registers.
    __m512i product;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
        : "+v"(sums.v), "=&v"(product)
        : "v"(input.v), "v"(weights.v));
#else
    sums.v = _mm512_add_epi32(sums.v, _mm512_madd_epi16(input.v, weights.v));
#endif
}

#include "matmul.h"
#include "network.h"

}  // namespace

const RunLayers avx512 = run_layers;

}  // namespace native

#include "target_end.h"
#else
const native::RunLayers native::avx512 = nullptr;
#endif
