// The forward and backward passes of a trunk layer. A tensor is [position][81][channel], with
// channels in multiples of 16. Each call works on its own positions, so threads need no locks.
#pragma once
#include <cstdint>

namespace passes {

// Positions that go through a convolution together: their patches stay in the second cache.
constexpr int GROUP = 8;

struct Sizes {
    int64_t count, inputs, outputs;
};

// y * scale + shift + skip, then the activation. `skip` may be null.
struct Affine {
    const float *y, *scale, *shift, *skip;
    bool swish;
};

// Enough for any of the products: patches, sums, rounded weights, and rounded boards.
inline int64_t scratch_floats(Sizes sizes) {
    const int64_t channels = sizes.inputs + sizes.outputs;
    return 25 * (9 * GROUP * (channels + 32) + 64 + sizes.inputs * sizes.outputs / 2);
}

// Without x86-64 these do nothing, and are never called.

// [outputs][inputs][3][3] -> [block][25][inputs][16]. With `reversed`, the taps are
// [inputs][outputs][3][3], and the result takes an output's gradient back to the input.
void spread_weights(const float* taps, Sizes sizes, bool reversed, float* points);
// The transpose of that, for gradients.
void gather_weights(const float* points, Sizes sizes, float* taps);

// The two products that take most of the time. Both are null in a build that lacks them.
struct Products {
    void (*convolve)(const float* x, const float* points, Sizes sizes, float* scratch, float* y);
    void (*add_weight_gradient)(const float* x, const float* dy, Sizes sizes, float* scratch,
                                float* points);
};
// All but the first take channels in multiples of 32.
extern const Products fp32, bf16, int16_avx2, int16_avx512, int16_avx512_vnni;

// Each adds to sums[2][channels].
void add_moments(const float* y, int64_t count, int64_t channels, double* sums);
// Writes the gradient before the activation, and sums it and its product with y.
void deactivate(Affine in, const float* dout, int64_t count, int64_t channels, float* dz,
                double* sums);

void activate(Affine in, int64_t count, int64_t channels, float* out);
// factors is [3][channels]: dy = dz * factors[0] + y * factors[1] + factors[2].
void mix(const float* dz, const float* y, const float* factors, int64_t count, int64_t channels,
         float* dy);

}  // namespace passes
