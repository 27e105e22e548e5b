// What every x86 build has in common. Include it after target_begin.h, inside a namespace.

KERNEL __m256i load_bits(const void* from) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
KERNEL void store_bits(void* to, __m256i v) { _mm256_storeu_si256(static_cast<__m256i*>(to), v); }

struct Shorts {
    static constexpr int lanes = 16;
    __m256i v;
    static KERNEL Shorts all(int16_t value) { return {_mm256_set1_epi16(value)}; }
    static KERNEL Shorts load(const int16_t* from) { return {load_bits(from)}; }
    KERNEL void store(int16_t* to) const { store_bits(to, v); }
    KERNEL Shorts operator+(Shorts b) const { return {_mm256_add_epi16(v, b.v)}; }
    KERNEL Shorts operator-(Shorts b) const { return {_mm256_sub_epi16(v, b.v)}; }
};

// Limits each number to the 256 levels from `least` up.
KERNEL __m256i within_levels(__m256i v, int16_t least) {
    const __m256i capped = _mm256_min_epi16(v, _mm256_set1_epi16(int16_t(least + 255)));
    return _mm256_max_epi16(capped, _mm256_set1_epi16(least));
}

KERNEL int four_bytes(const void* from) {
    int bytes;
    std::memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

KERNEL void transpose_4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
    __m128 a = _mm_loadu_ps(from), b = _mm_loadu_ps(from + from_stride);
    __m128 c = _mm_loadu_ps(from + 2 * from_stride), d = _mm_loadu_ps(from + 3 * from_stride);
    _MM_TRANSPOSE4_PS(a, b, c, d);
    _mm_storeu_ps(to, a), _mm_storeu_ps(to + to_stride, b);
    _mm_storeu_ps(to + 2 * to_stride, c), _mm_storeu_ps(to + 3 * to_stride, d);
}
