// Hints about memory, for tables that are far larger than any cache. They change no result.
#pragma once
#include <cstddef>
#include <cstdint>
#ifdef __linux__
#include <sys/mman.h>
#elif defined(_MSC_VER)
#include <intrin.h>
#endif

inline void prefetch(const void* address) {
#if defined(__GNUC__) || defined(__clang__)
    __builtin_prefetch(address);
#elif defined(_M_X64)
    _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#elif defined(_M_ARM64)
    __prefetch(address);
#endif
}

// Large pages save most page faults and TLB misses. A small block would only waste memory on them.
inline void prefer_large_pages(void* block, std::size_t size) {
#ifdef MADV_HUGEPAGE
    const std::uintptr_t page = 2 << 20, start = (std::uintptr_t(block) + page - 1) & ~(page - 1);
    if (block && size >= 16 * page)
        madvise(reinterpret_cast<void*>(start), (size - page) & ~(page - 1), MADV_HUGEPAGE);
#endif
}
