// What this processor, and its operating system, can run.
#pragma once
#include <cstddef>

#include "layer.h"
#if NATIVE_X86_64 && defined(_MSC_VER)
#include <intrin.h>
#elif NATIVE_X86_64
#include <cpuid.h>
#elif NATIVE_ARM64 && defined(__APPLE__)
#include <sys/sysctl.h>
#elif NATIVE_ARM64 && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace native {

struct Capabilities {
    bool avx2, avx_vnni, avx512, avx512_vnni, avx512_bf16, amx;  // `avx2` includes FMA
    bool zen5;  // or a later AMD core
    bool dotprod, i8mm;
};

#if NATIVE_X86_64
struct Cpuid {
    unsigned a, b, c, d;
    Cpuid(int leaf, int subleaf) {
#if defined(_MSC_VER)
        int all[4];
        __cpuidex(all, leaf, subleaf);
        a = all[0], b = all[1], c = all[2], d = all[3];
#else
        __cpuid_count(leaf, subleaf, a, b, c, d);
#endif
    }
};

// The registers that the operating system saves when it switches threads.
inline unsigned saved_registers() {
#if defined(__GNUC__)
    unsigned low, high;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#else
    return unsigned(_xgetbv(0));
#endif
}
#endif

inline Capabilities capabilities() {
    Capabilities has{};
#if NATIVE_X86_64
    const auto all = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    const unsigned fma_osxsave_avx = 1 << 12 | 1 << 27 | 1 << 28, f_bw_vl = 1 << 16 | 3u << 30;
    if (Cpuid(0, 0).a < 7 || !all(Cpuid(1, 0).c, fma_osxsave_avx)) return has;
    const Cpuid first(7, 0);
    const unsigned saved = saved_registers(), second = first.a ? Cpuid(7, 1).a : 0;
    has.avx2 = all(saved, 0x06) && all(first.b, 1 << 5);
    has.avx_vnni = has.avx2 && all(second, 1 << 4);
    has.avx512 = has.avx2 && all(saved, 0xE6) && all(first.b, f_bw_vl);
    has.avx512_vnni = has.avx512 && all(first.c, 1 << 11);
    has.avx512_bf16 = has.avx512_vnni && all(second, 1 << 5);
    has.amx = all(saved, 3 << 17) && all(first.d, 3 << 24);  // its tiles, and INT8 on them
    const unsigned auth_of_authentic_amd = 0x68747541, family = 15 + (Cpuid(1, 0).a >> 20 & 255);
    has.zen5 = Cpuid(0, 0).b == auth_of_authentic_amd && family >= 26;
#elif NATIVE_ARM64 && defined(__APPLE__)
    const auto offers = [](const char* name) {
        int answer = 0;
        size_t size = sizeof answer;
        return sysctlbyname(name, &answer, &size, nullptr, 0) == 0 && answer;
    };
    has.dotprod = true;  // every Arm Mac has it
    has.i8mm = offers("hw.optional.arm.FEAT_I8MM");
#elif NATIVE_ARM64 && defined(__linux__)
    // Older C libraries lack the names HWCAP_ASIMDDP and HWCAP2_I8MM.
    has.dotprod = getauxval(AT_HWCAP) >> 20 & 1;
    has.i8mm = getauxval(AT_HWCAP2) >> 13 & 1;
#endif
    return has;
}

}  // namespace native
