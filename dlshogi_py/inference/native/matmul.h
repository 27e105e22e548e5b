// The x86 matrix product: rows of inputs times the weights of one or two blocks of outputs. Most of
// the time is spent here. Each step takes four bytes of every row: a float, two words or four
// bytes.
// Include it after the vector types and `accumulate`.

constexpr bool HAS_WORDS = true;
constexpr int INTERLEAVED_ROWS = 1;

template <class Math, class V>
KERNEL void accumulate(Math math, V& low, V& high, V input, V first, V second) {
    accumulate(math, low, input, first);
    accumulate(math, high, input, second);
}

// One row's sums for BLOCKS blocks of outputs, which are one vector or two.
template <class Math, int BLOCKS = 1> struct BlockSums {
    using Output = typename Math::Output;
    using V = std::conditional_t<std::is_same_v<Output, float>, Floats, Sums>;
    static constexpr bool two = BLOCKS * BLOCK > V::lanes;
    struct Weights {
        V first, second;
    };
    V low, high;

    static KERNEL Weights weights(const typename Math::Weight* from) {
        return {load_weights(from), load_weights(from + two * sizeof(V) / sizeof *from)};
    }
    KERNEL void start(const Output* from) {
        low = V::load(from), high = V::load(from + two * V::lanes);
    }
    KERNEL void clear() { low = high = V::all(0); }
    KERNEL void add(const typename Math::Input* input, Weights by) {
        if constexpr (two) accumulate(Math{}, low, high, broadcast(input), by.first, by.second);
        else accumulate(Math{}, low, broadcast(input), by.first);
    }
    KERNEL void store(Output* to) const {
        low.store(to);
        if constexpr (two) high.store(to + V::lanes);
    }
};

// A recursive struct, so that every compiler unrolls the rows and keeps the sums in registers.
template <class Math, int ROWS, int BLOCKS = 1> struct RowSums {
    using Weights = typename BlockSums<Math, BLOCKS>::Weights;
    BlockSums<Math, BLOCKS> first;
    RowSums<Math, ROWS - 1, BLOCKS> rest;

    KERNEL void start(const typename Math::Output* from, int stride) {
        first.start(from);
        rest.start(from + stride, stride);
    }
    KERNEL void clear() { first.clear(), rest.clear(); }
    KERNEL void add(const typename Math::Input* row, int64_t stride, Weights by) {
        first.add(row, by);
        rest.add(row + stride, stride, by);
    }
    KERNEL void store(typename Math::Output* to) const {
        first.store(to);
        rest.store(to + BLOCKS * BLOCK);
    }
};
template <class Math, int BLOCKS> struct RowSums<Math, 0, BLOCKS> {
    using Weights = typename BlockSums<Math, BLOCKS>::Weights;
    KERNEL void start(const typename Math::Output*, int) {}
    KERNEL void clear() {}
    KERNEL void add(const typename Math::Input*, int64_t, Weights) {}
    KERNEL void store(typename Math::Output*) const {}
};

// The weights that follow those in use come from far away. Asking for them evenly, between the
// multiplications, keeps the processor from stalling on a burst of requests.
struct Prefetch {
    const char* next;
    int stride;
    KERNEL void step() {
        _mm_prefetch(next, _MM_HINT_T1);
        next += stride;
    }
};

// `count` is ROWS at most.
template <class Math, int BLOCKS, int ROWS>
KERNEL void multiply_rows(const typename Math::Input* rows, int count, int64_t stride,
                          int64_t depth, const typename Math::Weight* weights,
                          typename Math::Output* out, const typename Math::Output* first_sums,
                          int first_stride, Prefetch& ahead) {
    if constexpr (ROWS > 1)
        if (count < ROWS)
            return multiply_rows<Math, BLOCKS, ROWS - 1>(rows, count, stride, depth, weights, out,
                                                         first_sums, first_stride, ahead);
    constexpr int step = 4 / sizeof *rows, width = BLOCKS * BLOCK;
    RowSums<Math, ROWS, BLOCKS> sums;
    if constexpr (sizeof *rows == 1) sums.start(first_sums, first_stride);
    else sums.clear();
    for (const auto* end = rows + depth; rows != end;
         rows += 2 * step, weights += 2 * step * width) {
        ahead.step();
        sums.add(rows, stride, BlockSums<Math, BLOCKS>::weights(weights));
        if constexpr (BLOCKS > 1) ahead.step();
        sums.add(rows + step, stride, BlockSums<Math, BLOCKS>::weights(weights + step * width));
    }
    sums.store(out);
}

// rows [count, `stride` apart][depth] x weights [depth / step][outputs][step] -> [count][outputs].
// Only a product of bytes has `first_sums` to start from, whose rows are `first_stride` apart.
template <class Math, int BLOCKS = 1>
void multiply(const typename Math::Input* rows, int count, int64_t stride, int64_t depth,
              const typename Math::Weight* weights, typename Math::Output* out,
              const typename Math::Output* first_sums = nullptr, int first_stride = 0) {
    const int passes = (count + MAX_ROWS - 1) / MAX_ROWS;
    // A turn of the inner loop uses two cache lines of weights for each block.
    Prefetch ahead{reinterpret_cast<const char*>(weights) + 8192 * BLOCKS,
                   (2 * CACHE_LINE + passes - 1) / passes};
    for (; count >= MAX_ROWS; count -= MAX_ROWS, rows += MAX_ROWS * stride,
                              out += MAX_ROWS * BLOCKS * BLOCK,
                              first_sums += MAX_ROWS * first_stride)
        multiply_rows<Math, BLOCKS, MAX_ROWS>(rows, MAX_ROWS, stride, depth, weights, out,
                                              first_sums, first_stride, ahead);
    if (count)
        multiply_rows<Math, BLOCKS, MAX_ROWS - 1>(rows, count, stride, depth, weights, out,
                                                  first_sums, first_stride, ahead);
}
