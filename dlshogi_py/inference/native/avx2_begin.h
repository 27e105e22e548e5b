// From here to avx2_end.h, functions are compiled for AVX2 and FMA. Only for x86-64.
#include <immintrin.h>

#if defined(__GNUC__)
#define KERNEL inline __attribute__((always_inline))
#else
#define KERNEL __forceinline
#endif

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif
