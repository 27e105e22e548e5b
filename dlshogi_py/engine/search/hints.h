// Hints about memory, for tables that are far larger than any cache. They change no result.
#pragma once
#include <cstddef>
#include <cstdint>
#ifdef __linux__
#include <sys/mman.h>
#endif

inline void prefetch(const void* address) {
#ifdef __GNUC__
    __builtin_prefetch(address);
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
