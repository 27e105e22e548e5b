// The kernels for x86 with AVX-512 and VNNI.
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

#if NATIVE_X86_64
#define TARGET "avx2,fma,avx512f,avx512bw,avx512vl,avx512vnni"
#include "target_begin.h"

namespace native {
namespace {

#include "avx512_vectors.h"

using Direct = UnsignedBytes;

#include "avx512_vnni_words.h"

KERNEL void accumulate(UnsignedBytes, Sums& sums, Sums input, Sums weights) {
#if defined(__GNUC__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.v) : "v"(input.v), "v"(weights.v));
#else
    sums.v = _mm512_dpbusd_epi32(sums.v, input.v, weights.v);
#endif
}

#include "matmul.h"
#include "inner_products.h"
#include "network.h"

}  // namespace

const RunLayers avx512_vnni = run_layers;

}  // namespace native

#include "target_end.h"
#else
const native::RunLayers native::avx512_vnni = nullptr;
#endif
