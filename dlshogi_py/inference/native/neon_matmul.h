// The Arm matrix product of floats, and of bytes by `sdot`: as matmul.h describes it, except that a
// row is loaded 16 bytes at a time, and each step multiplies by one lane of that vector.

// Five rows of four vectors, with their inputs and one step's weights, take 29 of the 32 registers.
constexpr int MAX_ROWS = 5;

// A product may add up several parts in its registers, each at an offset in the rows and weights.
#define HAS_TAPS
struct Taps {
    int count;
    int64_t inputs[9], weights[9];
};
struct OneTap {
    static constexpr int count = 1;
    static constexpr int64_t inputs[1] = {}, weights[1] = {};
};

template <int LANE, int ROWS, class V, class Weight>
KERNEL void add_lane(V (&sums)[ROWS][4], const V (&inputs)[ROWS], const Weight* weights) {
    V by[4];
    load_four(weights + 64 / sizeof(Weight) * LANE, by);
    for (int part = 0; part < 4; ++part)
        for (int row = 0; row < ROWS; ++row)
            accumulate<LANE>(sums[row][part], inputs[row], by[part]);
}

// `count` is ROWS at most.
template <int ROWS, class Input, class Output, class Parts>
KERNEL void multiply_rows(const Input* rows, int count, int64_t stride, int64_t depth,
                          const Input* panel, Output* out, const Output* first_sums,
                          int first_stride, const Parts& taps) {
    if constexpr (ROWS > 1)
        if (count < ROWS)
            return multiply_rows<ROWS - 1>(rows, count, stride, depth, panel, out, first_sums,
                                           first_stride, taps);
    using V = decltype(load_operand(rows));
    constexpr int in_vector = 16 / sizeof(Input);
    V sums[ROWS][4], inputs[ROWS];
    for (int row = 0; row < ROWS; ++row)
        for (int part = 0; part < 4; ++part)
            sums[row][part] = sizeof(Input) == 1
                                  ? V::load(first_sums + row * first_stride + 4 * part)
                                  : V::all(0);
    for (int tap = 0; tap < taps.count; ++tap) {
        const Input *from = rows + taps.inputs[tap], *weights = panel + taps.weights[tap];
        int64_t k = 0;
        do {
            for (int row = 0; row < ROWS; ++row)
                inputs[row] = load_operand(from + row * stride + k);
            add_lane<0>(sums, inputs, weights);
            add_lane<1>(sums, inputs, weights);
            add_lane<2>(sums, inputs, weights);
            add_lane<3>(sums, inputs, weights);
            k += in_vector, weights += in_vector * BLOCK;
        } while (k != depth);
    }
    for (int row = 0; row < ROWS; ++row)
        for (int part = 0; part < 4; ++part) sums[row][part].store(out + row * BLOCK + 4 * part);
}

template <class Math, int BLOCKS, class Input, class Parts = OneTap>
void multiply(const Input* rows, int count, int64_t stride, int64_t depth, const Input* weights,
              typename Math::Output* out, const typename Math::Output* first_sums = nullptr,
              int first_stride = 0, const Parts& taps = {}) {
#ifdef HAS_I8MM
    if constexpr (sizeof(Input) == 1)
        multiply_in_pairs(rows, count, stride, depth, weights, out, first_sums, first_stride, taps);
    else
#endif
        for (; count > 0; count -= MAX_ROWS, rows += MAX_ROWS * stride, out += MAX_ROWS * BLOCK,
                          first_sums += MAX_ROWS * first_stride)
            multiply_rows<MAX_ROWS>(rows, count, stride, depth, weights, out, first_sums,
                                    first_stride, taps);
}
