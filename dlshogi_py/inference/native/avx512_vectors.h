// The vector types of the AVX-512 kernels. Include it after target_begin.h, inside a namespace.
#include "x86_vectors.h"

struct WideShorts {
    static constexpr int lanes = 32;
    __m512i v;
    static KERNEL WideShorts all(int16_t value) { return {_mm512_set1_epi16(value)}; }
    static KERNEL WideShorts load(const int16_t* from) { return {_mm512_loadu_si512(from)}; }
    KERNEL void store(int16_t* to) const { _mm512_storeu_si512(to, v); }
    KERNEL WideShorts operator+(WideShorts b) const { return {_mm512_add_epi16(v, b.v)}; }
    KERNEL WideShorts operator-(WideShorts b) const { return {_mm512_sub_epi16(v, b.v)}; }
};

struct Floats {
    static constexpr int lanes = 16;
    __m512 v;
    static KERNEL Floats all(float value) { return {_mm512_set1_ps(value)}; }
    static KERNEL Floats load(const float* from) { return {_mm512_loadu_ps(from)}; }
    KERNEL void store(float* to) const { _mm512_storeu_ps(to, v); }
    KERNEL Floats operator+(Floats b) const { return {_mm512_add_ps(v, b.v)}; }
    KERNEL Floats operator-(Floats b) const { return {_mm512_sub_ps(v, b.v)}; }
    KERNEL Floats operator*(Floats b) const { return {_mm512_mul_ps(v, b.v)}; }
    KERNEL Floats operator/(Floats b) const { return {_mm512_div_ps(v, b.v)}; }
};

struct Sums {
    static constexpr int lanes = 16;
    __m512i v;
    static KERNEL Sums all(uint32_t value) { return {_mm512_set1_epi32(int(value))}; }
    static KERNEL Sums load(const uint32_t* from) { return {_mm512_loadu_si512(from)}; }
    KERNEL void store(uint32_t* to) const { _mm512_storeu_si512(to, v); }
    KERNEL Sums operator+(Sums b) const { return {_mm512_add_epi32(v, b.v)}; }
    KERNEL Sums operator-(Sums b) const { return {_mm512_sub_epi32(v, b.v)}; }
    KERNEL Sums operator*(Sums b) const { return {_mm512_mullo_epi32(v, b.v)}; }
};

KERNEL Floats multiply_add(Floats a, Floats b, Floats c) {
    return {_mm512_fmadd_ps(a.v, b.v, c.v)};
}
KERNEL Floats larger(Floats a, Floats b) { return {_mm512_max_ps(a.v, b.v)}; }
KERNEL Floats smaller(Floats a, Floats b) { return {_mm512_min_ps(a.v, b.v)}; }
KERNEL Floats square_root(Floats a) { return {_mm512_sqrt_ps(a.v)}; }

KERNEL Floats load_floats(const float* from) { return Floats::load(from); }
KERNEL Floats load_floats(const uint32_t* from) { return {_mm512_cvtepi32_ps(Sums::load(from).v)}; }
KERNEL Floats load_floats(const int16_t* from) {
    return {_mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(load_bits(from)))};
}

KERNEL Sums quarter(Sums a) { return {_mm512_srai_epi32(a.v, 2)}; }
KERNEL Sums bits_of(Floats a) { return {_mm512_castps_si512(a.v)}; }
KERNEL Floats as_exponent(Sums a) { return {_mm512_castsi512_ps(_mm512_slli_epi32(a.v, 23))}; }

KERNEL __m256i rounded(const Floats* block) {
    return _mm512_cvtsepi32_epi16(_mm512_cvtps_epi32(block->v));
}
KERNEL void store_words(int16_t* to, const Floats* block) { store_bits(to, rounded(block)); }
KERNEL void store_levels(int16_t* to, const Floats* block, int16_t least) {
    store_bits(to, within_levels(rounded(block), least));
}

// What matmul.h needs. Integers come four bytes to a lane, whatever their size.
KERNEL Floats broadcast(const float* from) { return Floats::all(*from); }
KERNEL Sums broadcast(const void* from) { return {_mm512_set1_epi32(four_bytes(from))}; }
KERNEL Floats load_weights(const float* from) { return Floats::load(from); }
KERNEL Sums load_weights(const void* from) { return {_mm512_loadu_si512(from)}; }

KERNEL void accumulate(Real, Floats& sums, Floats input, Floats weights) {
    sums.v = _mm512_fmadd_ps(input.v, weights.v, sums.v);
}

// Twelve rows by two vectors, with the operands, nearly fill the 32 registers.
constexpr int MAX_ROWS = 12, PANEL_BLOCKS = 2;
