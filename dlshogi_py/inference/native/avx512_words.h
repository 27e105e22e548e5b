// The product of 16-bit words with AVX-512. Include it after the vector types.

KERNEL void accumulate(Words, Sums& sums, Sums input, Sums weights) {
#if defined(__GNUC__)
    // Left to itself, GCC reorders these until it runs out of registers.
    __m512i product;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
        : "+v"(sums.v), "=&v"(product)
        : "v"(input.v), "v"(weights.v));
#else
    sums.v = _mm512_add_epi32(sums.v, _mm512_madd_epi16(input.v, weights.v));
#endif
}
