// The vector types of the Arm kernels. Include it after target_begin.h, inside a namespace.

struct Shorts {
    static constexpr int lanes = 8;
    int16x8_t v;
    static KERNEL Shorts all(int16_t value) { return {vdupq_n_s16(value)}; }
    static KERNEL Shorts load(const int16_t* from) { return {vld1q_s16(from)}; }
    KERNEL void store(int16_t* to) const { vst1q_s16(to, v); }
    KERNEL Shorts operator+(Shorts b) const { return {vaddq_s16(v, b.v)}; }
};
using WideShorts = Shorts;

struct Floats {
    static constexpr int lanes = 4;
    float32x4_t v;
    static KERNEL Floats all(float value) { return {vdupq_n_f32(value)}; }
    static KERNEL Floats load(const float* from) { return {vld1q_f32(from)}; }
    KERNEL void store(float* to) const { vst1q_f32(to, v); }
    KERNEL Floats operator+(Floats b) const { return {vaddq_f32(v, b.v)}; }
    KERNEL Floats operator-(Floats b) const { return {vsubq_f32(v, b.v)}; }
    KERNEL Floats operator*(Floats b) const { return {vmulq_f32(v, b.v)}; }
    KERNEL Floats operator/(Floats b) const { return {vdivq_f32(v, b.v)}; }
};

struct Sums {
    static constexpr int lanes = 4;
    uint32x4_t v;
    static KERNEL Sums all(uint32_t value) { return {vdupq_n_u32(value)}; }
    static KERNEL Sums load(const uint32_t* from) { return {vld1q_u32(from)}; }
    KERNEL void store(uint32_t* to) const { vst1q_u32(to, v); }
    KERNEL Sums operator*(Sums b) const { return {vmulq_u32(v, b.v)}; }
};

KERNEL Floats multiply_add(Floats a, Floats b, Floats c) { return {vfmaq_f32(c.v, a.v, b.v)}; }
KERNEL Floats larger(Floats a, Floats b) { return {vmaxq_f32(a.v, b.v)}; }
KERNEL Floats smaller(Floats a, Floats b) { return {vminq_f32(a.v, b.v)}; }
KERNEL Floats square_root(Floats a) { return {vsqrtq_f32(a.v)}; }

KERNEL Floats load_floats(const float* from) { return Floats::load(from); }
KERNEL Floats load_floats(const uint32_t* from) {
    return {vcvtq_f32_s32(vreinterpretq_s32_u32(vld1q_u32(from)))};
}
KERNEL Floats load_floats(const int16_t* from) {
    return {vcvtq_f32_s32(vmovl_s16(vld1_s16(from)))};
}

KERNEL Sums quarter(Sums a) {
    return {vreinterpretq_u32_s32(vshrq_n_s32(vreinterpretq_s32_u32(a.v), 2))};
}
KERNEL Sums bits_of(Floats a) { return {vreinterpretq_u32_f32(a.v)}; }
KERNEL Floats as_exponent(Sums a) { return {vreinterpretq_f32_u32(vshlq_n_u32(a.v, 23))}; }

KERNEL int16x8_t rounded(const Floats* two) {
    return vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(two[0].v)), vcvtnq_s32_f32(two[1].v));
}
KERNEL void store_words(int16_t* to, const Floats* block) {
    vst1q_s16(to, rounded(block)), vst1q_s16(to + 8, rounded(block + 2));
}
KERNEL void store_levels(int16_t* to, const Floats* block, int16_t least) {
    for (int half = 0; half < 2; ++half) {
        const int16x8_t capped =
            vminq_s16(rounded(block + 2 * half), vdupq_n_s16(int16_t(least + 255)));
        vst1q_s16(to + 8 * half, vmaxq_s16(capped, vdupq_n_s16(least)));
    }
}

KERNEL void transpose_4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
    const float32x4x2_t even = vzipq_f32(vld1q_f32(from), vld1q_f32(from + 2 * from_stride));
    const float32x4x2_t odd =
        vzipq_f32(vld1q_f32(from + from_stride), vld1q_f32(from + 3 * from_stride));
    for (int half = 0; half < 2; ++half) {
        vst1q_f32(to + 2 * half * to_stride, vzip1q_f32(even.val[half], odd.val[half]));
        vst1q_f32(to + (2 * half + 1) * to_stride, vzip2q_f32(even.val[half], odd.val[half]));
    }
}

// What neon_matmul.h needs.
KERNEL Floats load_operand(const float* from) { return Floats::load(from); }
KERNEL void load_four(const float* from, Floats* to) {
    const float32x4x4_t four = vld1q_f32_x4(from);
    for (int i = 0; i < 4; ++i) to[i].v = four.val[i];
}
// Given the intrinsic, GCC moves the loads far ahead, and runs out of registers.
template <int LANE> KERNEL void accumulate(Floats& sums, Floats inputs, Floats weights) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%3]"
                 : "+w"(sums.v)
                 : "w"(weights.v), "w"(inputs.v), "i"(LANE));
}

// An instruction does 16 or 32 products of bytes but only 4 of words, which is more than the 3.24
// that Winograd's method saves. So every INT8 layer is direct.
using Direct = SignedBytes;
constexpr bool HAS_WORDS = false;
constexpr int PANEL_BLOCKS = 1;
