// The vector types of the AVX2 kernels. Include it after target_begin.h, inside a namespace.
#include "x86_vectors.h"

using WideShorts = Shorts;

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

KERNEL Floats multiply_add(Floats a, Floats b, Floats c) {
    return {_mm256_fmadd_ps(a.v, b.v, c.v)};
}
KERNEL Floats larger(Floats a, Floats b) { return {_mm256_max_ps(a.v, b.v)}; }
KERNEL Floats smaller(Floats a, Floats b) { return {_mm256_min_ps(a.v, b.v)}; }
KERNEL Floats square_root(Floats a) { return {_mm256_sqrt_ps(a.v)}; }

KERNEL Floats load_floats(const float* from) { return Floats::load(from); }
KERNEL Floats load_floats(const uint32_t* from) { return {_mm256_cvtepi32_ps(load_bits(from))}; }
KERNEL Floats load_floats(const int16_t* from) {
    const __m128i levels = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return {_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(levels))};
}

KERNEL Sums quarter(Sums a) { return {_mm256_srai_epi32(a.v, 2)}; }
KERNEL Sums bits_of(Floats a) { return {_mm256_castps_si256(a.v)}; }
KERNEL Floats as_exponent(Sums a) { return {_mm256_castsi256_ps(_mm256_slli_epi32(a.v, 23))}; }

KERNEL __m256i rounded(const Floats* block) {
    const __m256i mixed =
        _mm256_packs_epi32(_mm256_cvtps_epi32(block[0].v), _mm256_cvtps_epi32(block[1].v));
    return _mm256_permute4x64_epi64(mixed, 0xD8);
}
KERNEL void store_words(int16_t* to, const Floats* block) { store_bits(to, rounded(block)); }
KERNEL void store_levels(int16_t* to, const Floats* block, int16_t least) {
    store_bits(to, within_levels(rounded(block), least));
}

// What matmul.h needs. Integers come four bytes to a lane, whatever their size.
KERNEL Floats broadcast(const float* from) { return {_mm256_broadcast_ss(from)}; }
KERNEL Sums broadcast(const void* from) { return {_mm256_set1_epi32(four_bytes(from))}; }
KERNEL Floats load_weights(const float* from) { return Floats::load(from); }
KERNEL Sums load_weights(const void* from) { return {load_bits(from)}; }

KERNEL void accumulate(Real, Floats& sums, Floats input, Floats weights) {
    sums.v = _mm256_fmadd_ps(input.v, weights.v, sums.v);
}

// Six rows by two vectors, with the operands, fill the 16 registers.
constexpr int MAX_ROWS = 6, PANEL_BLOCKS = 1;
