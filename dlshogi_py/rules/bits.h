// An 81-bit set of squares with operators, which Cython cannot define for a struct of its own.
#pragma once
#include <cstdint>
#ifdef _MSC_VER
#include <intrin.h>
#endif

inline int lowest_bit(uint64_t word) {
#ifdef _MSC_VER
    unsigned long index;
    _BitScanForward64(&index, word);
    return int(index);
#else
    return __builtin_ctzll(word);
#endif
}

inline int highest_bit(uint64_t word) {
#ifdef _MSC_VER
    unsigned long index;
    _BitScanReverse64(&index, word);
    return int(index);
#else
    return 63 ^ __builtin_clzll(word);
#endif
}

struct Bitboard {
    uint64_t low, high;  // squares 0-63 and 64-80

    Bitboard() = default;
    Bitboard(uint64_t low, uint64_t high) : low(low), high(high) {}

    explicit operator bool() const { return (low | high) != 0; }
    Bitboard operator&(Bitboard b) const { return {low & b.low, high & b.high}; }
    Bitboard operator|(Bitboard b) const { return {low | b.low, high | b.high}; }
    Bitboard operator^(Bitboard b) const { return {low ^ b.low, high ^ b.high}; }
    Bitboard operator~() const { return {~low, high ^ 0x1FFFF}; }
    void operator&=(Bitboard b) { *this = *this & b; }
    void operator|=(Bitboard b) { *this = *this | b; }
    void operator^=(Bitboard b) { *this = *this ^ b; }

    // These treat the set as one 128-bit number; mask the result. Shifts are by 1 to 63.
    Bitboard operator-(Bitboard b) const { return {low - b.low, high - b.high - (low < b.low)}; }
    Bitboard operator<<(int n) const { return {low << n, high << n | low >> (64 - n)}; }
    Bitboard operator>>(int n) const { return {low >> n | high << (64 - n), high >> n}; }

    bool empty() const { return (low | high) == 0; }
    bool several() const { return (low & (low - 1)) | (high & (high - (low == 0))); }
    int count() const {  // of a few squares
        int found = 0;
        for (Bitboard rest = *this; rest; rest.pop()) ++found;
        return found;
    }
    int first() const { return Bitboard(*this).pop(); }
    int last_or_zero() const { return highest_bit(high ? high : low | 1) + (high ? 64 : 0); }

    // Which word a square lies in is hard to predict, so this has no branch.
    int pop() {
        const uint64_t in_high = low == 0;
        const int square = lowest_bit(low | (high & (0 - in_high))) + 64 * int(in_high);
        high &= high - in_high;
        low &= low - 1;
        return square;
    }
};
