// The kernels for Xeons with AMX, from Sapphire Rapids on. What is not INT8 runs on AVX-512.
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

#if defined(__clang__)
#define COMPILER_HAS_AMX (__clang_major__ >= 14)
#elif defined(__GNUC__)
#define COMPILER_HAS_AMX (__GNUC__ >= 11)
#else
#define COMPILER_HAS_AMX (_MSC_VER >= 1930)
#endif

#if NATIVE_X86_64 && COMPILER_HAS_AMX
#define TARGET "avx2,fma,avx512f,avx512bw,avx512vl,avx512vnni,amx-tile,amx-int8"
#include "target_begin.h"
#if defined(__GNUC__) && !defined(__clang__)
// Left to itself, GCC unrolls the loops of tile_finish.h too late to keep a patch in registers.
#define UNROLLED PRAGMA(GCC unroll 16)
#endif

namespace native {
namespace {

#include "avx512_vectors.h"

using Direct = Words;

#include "avx512_vnni_words.h"
#include "matmul.h"
#include "network.h"

// Two blocks of levels, as the INT8 values that `store_levels` would leave.
KERNEL void store_bytes(int8_t* to, const Floats* first, const Floats* second, int16_t zero_point) {
    __m512i words = _mm512_packs_epi32(_mm512_cvtps_epi32(first->v), _mm512_cvtps_epi32(second->v));
    words = _mm512_adds_epi16(words, _mm512_set1_epi16(zero_point));
    // Packing works within each quarter of a vector.
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0);
    const __m512i bytes = _mm512_permutexvar_epi32(order, _mm512_packs_epi16(words, words));
    store_bits(to, _mm512_castsi512_si256(bytes));
}
KERNEL void store_as_bytes(int8_t* to, uint64_t bits) {
    _mm512_storeu_si512(to, _mm512_maskz_set1_epi8(bits, 1));
}
KERNEL void fetch_soon(const void* line) {
    _mm_prefetch(static_cast<const char*>(line), _MM_HINT_T1);
}

#include "amx_tiles.h"
#include "tile_product.h"

}  // namespace

const RunLayers amx = run_layers_with_tiles;

}  // namespace native

#include "target_end.h"
#else
const native::RunLayers native::amx = nullptr;
#endif
