// From here to target_end.h, functions are compiled for the instruction sets that TARGET names.
#if defined(__GNUC__) && !defined(__clang__)
// GCC 12's own AVX-512 headers set these off.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#if NATIVE_X86_64
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#if defined(__GNUC__)
#define KERNEL inline __attribute__((always_inline))
#else
#define KERNEL __forceinline
#endif

#define PRAGMA_TEXT(text) _Pragma(#text)
#define PRAGMA(text) PRAGMA_TEXT(text)
#if defined(__clang__)
PRAGMA(clang attribute push(__attribute__((target(TARGET))), apply_to = function))
#elif defined(__GNUC__)
#pragma GCC push_options
PRAGMA(GCC target(TARGET))
#endif
