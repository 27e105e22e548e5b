// Which kernels this processor, and its operating system, can run.
#pragma once
#include "layer.h"
#if NATIVE_X86_64 && !defined(__GNUC__)
#include <intrin.h>
#endif

namespace native {

inline Kernels best_kernels() {
#if !NATIVE_X86_64
    return PORTABLE;
#elif defined(__GNUC__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return PORTABLE;
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
    return wide ? AVX512 : AVX2;
#else
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    const auto has = [](unsigned long long bits, unsigned wanted) {
        return (bits & wanted) == wanted;
    };
    const unsigned fma_osxsave_avx = 1 << 12 | 1 << 27 | 1 << 28, avx2 = 1 << 5;
    const unsigned f_bw_vl = 1 << 16 | 1 << 30 | 1u << 31, vnni = 1 << 11;
    const unsigned saves_ymm = 0x06, saves_zmm = 0xE6;
    if (!has(basic[2], fma_osxsave_avx) || !has(_xgetbv(0), saves_ymm) || !has(extended[1], avx2))
        return PORTABLE;
    const bool wide =
        has(extended[1], f_bw_vl) && has(extended[2], vnni) && has(_xgetbv(0), saves_zmm);
    return wide ? AVX512 : AVX2;
#endif
}

}  // namespace native
