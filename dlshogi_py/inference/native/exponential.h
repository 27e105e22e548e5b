// Powers of two, for sigmoid, swish and softmax. Include it after the vector types.

constexpr int LANES = Floats::lanes, PARTS = BLOCK / LANES;

// A block of channels in each of ROWS rows. Swish is one long chain of dependent steps, so taking
// each step for several vectors in turn is what keeps the processor busy.
template <int ROWS> struct Patch {
    Floats v[PARTS * ROWS];
};
constexpr int PATCH_ROWS = PARTS == 1 ? 9 : PARTS == 2 ? 3 : 1;  // as many as the registers hold
constexpr float LOG2_E = 1.44269504f;
#ifndef UNROLLED
#define UNROLLED
#endif
#define EVERY UNROLLED for (int i = 0; i < PARTS * ROWS; ++i)

// 2^x + addend, where the power is right to 3 parts in a million.
template <int ROWS> KERNEL void exp2_plus(Patch<ROWS>& x, float addend) {
    // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    const Floats rounder = Floats::all(12582912.f + 127.f);
    Patch<ROWS> whole, power;
    EVERY x.v[i] = smaller(Floats::all(120.f), larger(Floats::all(-120.f), x.v[i]));
    EVERY whole.v[i] = x.v[i] + rounder;
    EVERY x.v[i] = x.v[i] - (whole.v[i] - rounder);
    EVERY power.v[i] = multiply_add(Floats::all(9.5701019e-3f), x.v[i], Floats::all(5.5917860e-2f));
    EVERY power.v[i] = multiply_add(power.v[i], x.v[i], Floats::all(2.4024745e-1f));
    EVERY power.v[i] = multiply_add(power.v[i], x.v[i], Floats::all(6.9312181e-1f));
    EVERY power.v[i] = multiply_add(power.v[i], x.v[i], Floats::all(9.9999926e-1f));
    EVERY x.v[i] = multiply_add(power.v[i], as_exponent(bits_of(whole.v[i])), Floats::all(addend));
}
