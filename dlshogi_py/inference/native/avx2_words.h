// The product of 16-bit words with AVX2. Include it after the vector types.

KERNEL void accumulate(Words, Sums& low, Sums& high, Sums input, Sums first, Sums second) {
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
