// The kernels for x86 with AVX2 and FMA. Only this file's own functions are compiled for them.
#include <cstring>

#include "bits.h"
#include "layer.h"

#if !NATIVE_X86_64
bool native::has_avx2() { return false; }
void native::run_avx2(const Job& job) { run_portable(job); }
#else
#include <immintrin.h>

#if defined(__GNUC__)
bool native::has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#else
#include <intrin.h>
bool native::has_avx2() {
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    const int fma_osxsave_avx = 1 << 12 | 1 << 27 | 1 << 28;
    return (basic[2] & fma_osxsave_avx) == fma_osxsave_avx && (_xgetbv(0) & 6) == 6 &&
           extended[1] & 1 << 5;
}
#endif

#include "avx2_begin.h"

namespace native {
namespace {

#include "avx2_vectors.h"
#include "matmul.h"
#include "network.h"

}  // namespace

void run_avx2(const Job& job) { run_layers(job); }

}  // namespace native

#include "avx2_end.h"
#endif
