// A process must ask the system before it uses AMX's tiles, whose state is 8 KB for each thread.
// The answer holds for all its threads. This file stands alone to keep windows.h from the kernels.
#if defined(_WIN32)
#include <windows.h>
#elif defined(__linux__) && defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace native {

bool ask_for_tiles() {
    [[maybe_unused]] constexpr long TILE_DATA = 18;  // its number among the states that XSAVE saves
#if defined(_WIN32)
    // Found by name, since Windows 10 would not load a module that imports it.
    const auto enable = reinterpret_cast<BOOL(WINAPI*)(DWORD64)>(reinterpret_cast<void*>(
        GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "EnableProcessOptionalXStateFeatures")));
    return enable && enable(DWORD64(1) << TILE_DATA);
#elif defined(__linux__) && defined(__x86_64__)
    // Linux refuses before 5.16, and if a thread's stack for signals is too small for that state.
    constexpr long REQUEST_PERMISSION = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}

}  // namespace native
