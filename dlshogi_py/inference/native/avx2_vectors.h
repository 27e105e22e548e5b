// The vector types of the AVX2 kernels. Include it after avx2_begin.h, inside a namespace.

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

KERNEL __m256i load_bits(const void* from) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
KERNEL void store_bits(void* to, __m256i v) { _mm256_storeu_si256(static_cast<__m256i*>(to), v); }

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

struct Shorts {
    static constexpr int lanes = 16;
    __m256i v;
    static KERNEL Shorts all(int16_t value) { return {_mm256_set1_epi16(value)}; }
    static KERNEL Shorts load(const int16_t* from) { return {load_bits(from)}; }
    KERNEL void store(int16_t* to) const { store_bits(to, v); }
    KERNEL Shorts operator+(Shorts b) const { return {_mm256_add_epi16(v, b.v)}; }
    KERNEL Shorts operator-(Shorts b) const { return {_mm256_sub_epi16(v, b.v)}; }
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

KERNEL void store_levels(int16_t* to, Floats low, Floats high) {
    const __m256i mixed = _mm256_packs_epi32(_mm256_cvtps_epi32(low.v), _mm256_cvtps_epi32(high.v));
    const __m256i capped = _mm256_min_epi16(mixed, _mm256_set1_epi16(127));
    store_bits(to, _mm256_permute4x64_epi64(_mm256_max_epi16(capped, _mm256_set1_epi16(-128)), 0xD8));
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
