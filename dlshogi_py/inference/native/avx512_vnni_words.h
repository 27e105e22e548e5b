// The product of 16-bit words with VNNI. Include it after the vector types.

// Given the intrinsics, GCC copies the sums from register to register.
KERNEL void accumulate(Words, Sums& sums, Sums input, Sums weights) {
#if defined(__GNUC__)
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.v) : "v"(input.v), "v"(weights.v));
#else
    sums.v = _mm512_dpwssd_epi32(sums.v, input.v, weights.v);
#endif
}
