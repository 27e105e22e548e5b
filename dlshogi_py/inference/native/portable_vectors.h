// Vectors as plain arrays, in loops that compilers vectorise. Include it inside a namespace.
#define KERNEL inline
#define EACH(lanes) for (int i = 0; i < lanes; ++i)

template <class T, int N> struct Vector {
    static constexpr int lanes = N;
    T lane[N];

    static Vector all(T value) { Vector r; EACH(N) r.lane[i] = value; return r; }
    static Vector load(const T* from) { Vector r; EACH(N) r.lane[i] = from[i]; return r; }
    void store(T* to) const { EACH(N) to[i] = lane[i]; }
    Vector operator+(Vector b) const { EACH(N) b.lane[i] = T(lane[i] + b.lane[i]); return b; }
    Vector operator-(Vector b) const { EACH(N) b.lane[i] = T(lane[i] - b.lane[i]); return b; }
    Vector operator*(Vector b) const { EACH(N) b.lane[i] = T(lane[i] * b.lane[i]); return b; }
    Vector operator/(Vector b) const { EACH(N) b.lane[i] = T(lane[i] / b.lane[i]); return b; }
};

using Floats = Vector<float, 8>;
using Sums = Vector<uint32_t, 8>;
using Shorts = Vector<int16_t, 16>;
using WideShorts = Shorts;
using Direct = Words;
constexpr bool HAS_WORDS = true;
constexpr int PANEL_BLOCKS = 1, INTERLEAVED_ROWS = 1;

// A double holds the product exactly, so this rounds as a fused multiply-add does, save for about
// one sum in 2^29. Where the processor has no such instruction, std::fma is far slower.
inline Floats multiply_add(Floats a, Floats b, Floats c) {
    EACH(8) c.lane[i] = float(double(a.lane[i]) * b.lane[i] + c.lane[i]);
    return c;
}

// As on x86, these give `b` if either is NaN.
inline Floats larger(Floats a, Floats b) {
    EACH(8) b.lane[i] = a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i];
    return b;
}
inline Floats smaller(Floats a, Floats b) {
    EACH(8) b.lane[i] = a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i];
    return b;
}
inline Floats square_root(Floats a) { EACH(8) a.lane[i] = std::sqrt(a.lane[i]); return a; }

inline Floats load_floats(const float* from) { return Floats::load(from); }
inline Floats load_floats(const int16_t* from) { Floats r; EACH(8) r.lane[i] = from[i]; return r; }
inline Floats load_floats(const uint32_t* from) {
    Floats r;
    EACH(8) r.lane[i] = float(int32_t(from[i]));
    return r;
}

inline Sums quarter(Sums a) { EACH(8) a.lane[i] = uint32_t(int32_t(a.lane[i]) >> 2); return a; }
inline Sums bits_of(Floats a) { Sums r; std::memcpy(&r, &a, sizeof r); return r; }
inline Floats as_exponent(Sums a) {
    Floats r;
    EACH(8) a.lane[i] <<= 23;
    std::memcpy(&r, &a, sizeof r);
    return r;
}

inline void store_words(int16_t* to, const Floats* block) {
    // Adding 1.5 * 2^23 rounds to the nearest even whole number, and leaves it in the low bits.
    const Floats rounder = Floats::all(12582912.f);
    const Sums first = bits_of(block[0] + rounder), second = bits_of(block[1] + rounder);
    EACH(8) to[i] = int16_t(first.lane[i]);
    EACH(8) to[8 + i] = int16_t(second.lane[i]);
}
inline void store_levels(int16_t* to, const Floats* block, int16_t least) {
    const Floats bottom = Floats::all(float(least)), top = Floats::all(float(least + 255));
    const Floats within[] = {smaller(larger(block[0], bottom), top),
                             smaller(larger(block[1], bottom), top)};
    store_words(to, within);
}

inline void transpose_4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
    EACH(16) to[i / 4 * to_stride + i % 4] = from[i % 4 * from_stride + i / 4];
}

// rows [count][depth] x weights [BLOCK][depth] -> out [count][BLOCK]. Compilers know these loops.
template <class Math, int BLOCKS>
void multiply(const int16_t* rows, int count, int64_t stride, int64_t depth, const int16_t* weights,
              uint32_t* out) {
    for (; count > 0; --count, rows += stride)
        for (const int16_t* w = weights; w != weights + BLOCK * depth; w += 4 * depth, out += 4) {
            uint32_t a = 0, b = 0, c = 0, d = 0;
            for (int64_t k = 0; k < depth; ++k) {
                a += uint32_t(rows[k] * w[k]);
                b += uint32_t(rows[k] * w[depth + k]);
                c += uint32_t(rows[k] * w[2 * depth + k]);
                d += uint32_t(rows[k] * w[3 * depth + k]);
            }
            out[0] = a, out[1] = b, out[2] = c, out[3] = d;
        }
}

// Float weights are [depth][BLOCK], since a compiler may not reorder a sum of floats.
template <class Math, int BLOCKS>
void multiply(const float* rows, int count, int64_t stride, int64_t depth, const float* weights,
              float* out) {
    for (; count > 0; --count, rows += stride, out += BLOCK) {
        EACH(BLOCK) out[i] = 0;
        for (int64_t k = 0; k < depth; k += 4) {
            const float a = rows[k], b = rows[k + 1], c = rows[k + 2], d = rows[k + 3];
            const float* w = weights + k * BLOCK;
            float sums[BLOCK];
            EACH(BLOCK) sums[i] = (a * w[i] + b * w[16 + i]) + (c * w[32 + i] + d * w[48 + i]);
            EACH(BLOCK) out[i] += sums[i];
        }
    }
}
