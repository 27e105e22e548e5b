// A lock for sections of well under a microsecond, where sleeping would cost more than the wait.
#pragma once
#include <atomic>
#include <chrono>
#include <thread>
#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#endif

// All zero bytes are a free lock.
class SpinLock {
  public:
    bool try_acquire() {
        if (held.load(std::memory_order_relaxed) || held.exchange(true, std::memory_order_acquire))
            return false;
        if (timed) total -= now();
        return true;
    }

    void acquire() {
        // The holder may have lost its core, so give ours up after a while.
        for (int spins = 0; !try_acquire(); spins += spins < 200) {
            if (spins < 200) pause();
            else std::this_thread::yield();
        }
    }

    void release() {
        if (timed) total += now();
        held.store(false, std::memory_order_release);
    }

    // For benchmarks, while no other thread uses it: the seconds held since the last call.
    double restart_timer() {
        const double seconds = total * 1e-9;
        timed = true;
        total = 0;
        return seconds;
    }

  private:
    static long long now() {
        using namespace std::chrono;
        return duration_cast<nanoseconds>(steady_clock::now().time_since_epoch()).count();
    }

    // Leaves the core's resources to its other hardware thread, which may be the holder.
    static void pause() {
#if defined(__x86_64__) || defined(_M_X64)
        _mm_pause();
#elif defined(__aarch64__)
        asm volatile("yield");
#endif
    }

    char apart[64];  // so that no cache line has both the lock and whatever comes before it
    std::atomic<bool> held;
    bool timed;
    long long total;
};
