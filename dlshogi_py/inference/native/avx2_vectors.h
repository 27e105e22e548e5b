// The vector types of the AVX2 kernels. Include it after target_begin.h, inside a namespace.
#include "shorts.h"

struct Floats {
    static constexpr int lanes = 8;
    __m256 v;
    static KERNEL Floats all(float value) { return {_mm256_set1_ps(value)}; }
    static KERNEL Floats load(const float* from) { return {_mm256_loadu_ps(from)}; }
    KERNEL void store(float* to) const { _mm256_storeu_ps(to, v); }
    KERNEL Floats operator+(Floats b) const { return {_mm256_add_ps(v, b.v)}; }
    KERNEL Floats operator-(Floats b) const { return {_mm256_sub_ps(v, b.v)}; }
    KERNEL Floats operator*(Floats b) const { return {_mm256_mul_ps(v, b.v)}; }
    KERNEL Floats operator/(Floats b) const { return {_mm256_div_ps(v, b.v)}; }
};

struct Sums {
    static constexpr int lanes = 8;
    __m256i v;
    static KERNEL Sums all(uint32_t value) { return {_mm256_set1_epi32(int(value))}; }
    static KERNEL Sums load(const uint32_t* from) { return {load_bits(from)}; }
    KERNEL void store(uint32_t* to) const { store_bits(to, v); }
    KERNEL Sums operator+(Sums b) const { return {_mm256_add_epi32(v, b.v)}; }
    KERNEL Sums operator-(Sums b) const { return {_mm256_sub_epi32(v, b.v)}; }
    KERNEL Sums operator*(Sums b) const { return {_mm256_mullo_epi32(v, b.v)}; }
};

KERNEL Floats larger(Floats a, Floats b) { return {_mm256_max_ps(a.v, b.v)}; }
KERNEL Floats smaller(Floats a, Floats b) { return {_mm256_min_ps(a.v, b.v)}; }

KERNEL Floats load_floats(const float* from) { return Floats::load(from); }
KERNEL Floats load_floats(const uint32_t* from) { return {_mm256_cvtepi32_ps(load_bits(from))}; }
KERNEL Floats load_floats(const int16_t* from) {
    const __m128i levels = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return {_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(levels))};
}

KERNEL Sums quarter(Sums a) { return {_mm256_srai_epi32(a.v, 2)}; }
KERNEL Sums bits_of(Floats a) { return {_mm256_castps_si256(a.v)}; }
KERNEL Floats as_exponent(Sums a) { return {_mm256_castsi256_ps(_mm256_slli_epi32(a.v, 23))}; }

KERNEL void store_levels(int16_t* to, const Floats* block, int16_t least) {
    const __m256i mixed =
        _mm256_packs_epi32(_mm256_cvtps_epi32(block[0].v), _mm256_cvtps_epi32(block[1].v));
    store_bits(to, _mm256_permute4x64_epi64(within_levels(mixed, least), 0xD8));
}

KERNEL Floats broadcast(const float* from) { return {_mm256_broadcast_ss(from)}; }
KERNEL Shorts broadcast(const int16_t* pair) {
    int both;
    std::memcpy(&both, pair, sizeof both);
    return {_mm256_set1_epi32(both)};
}
KERNEL void accumulate(Floats& low, Floats& high, Floats input, Floats first, Floats second) {
    low.v = _mm256_fmadd_ps(input.v, first.v, low.v);
    high.v = _mm256_fmadd_ps(input.v, second.v, high.v);
}
KERNEL void accumulate(Sums& low, Sums& high, Shorts input, Shorts first, Shorts second) {
#if defined(__GNUC__)
    // The quickest order on Zen. Left to itself, GCC reorders them until it runs out of registers.
    __m256i product;
    asm("vpmaddwd %4, %2, %3; vpmaddwd %5, %2, %2; vpaddd %3, %0, %0; vpaddd %2, %1, %1"
        : "+x"(low.v), "+x"(high.v), "+&x"(input.v), "=&x"(product)
        : "x"(first.v), "x"(second.v));
#else
    low.v = _mm256_add_epi32(low.v, _mm256_madd_epi16(input.v, first.v));
    high.v = _mm256_add_epi32(high.v, _mm256_madd_epi16(input.v, second.v));
#endif
}

// Six rows by two vectors, with the operands, fill the 16 registers.
constexpr int MAX_ROWS = 6;

// One row's sums for a block of outputs.
template <class Math> struct BlockSums {
    using Inputs = typename Math::Inputs;
    using Outputs = typename Math::Outputs;
    struct Weights {
        Inputs first, second;
    };
    Outputs low, high;

    static KERNEL Weights weights(const typename Math::Input* from) {
        return {Inputs::load(from), Inputs::load(from + Inputs::lanes)};
    }
    KERNEL void clear() { low = high = Outputs::all(0); }
    KERNEL void add(const typename Math::Input* input, Weights by) {
        accumulate(low, high, broadcast(input), by.first, by.second);
    }
    KERNEL void store(typename Math::Output* to) const {
        low.store(to);
        high.store(to + Outputs::lanes);
    }
};
