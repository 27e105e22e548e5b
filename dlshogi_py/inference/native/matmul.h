// The x86 matrix product: rows of inputs times the weights of one block of outputs. Most of the
// time is spent here. Integers go two inputs at a step, as vpmaddwd and vpdpwssd take them.
// Include it after MAX_ROWS and BlockSums.

// A recursive struct, so that every compiler unrolls the rows and keeps the sums in registers.
template <class Math, int ROWS> struct RowSums {
    using Weights = typename BlockSums<Math>::Weights;
    BlockSums<Math> first;
    RowSums<Math, ROWS - 1> rest;

    KERNEL void clear() {
        first.clear();
        rest.clear();
    }
    KERNEL void add(const typename Math::Input* row, int64_t depth, Weights by) {
        first.add(row, by);
        rest.add(row + depth, depth, by);
    }
    KERNEL void store(typename Math::Output* to) const {
        first.store(to);
        rest.store(to + BLOCK);
    }
};
template <class Math> struct RowSums<Math, 0> {
    using Weights = typename BlockSums<Math>::Weights;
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
template <class Math, int ROWS>
KERNEL void multiply_rows(const typename Math::Input* rows, int count, int64_t depth,
                          const typename Math::Input* weights, typename Math::Output* out,
                          Prefetch& ahead) {
    if constexpr (ROWS > 1)
        if (count < ROWS)
            return multiply_rows<Math, ROWS - 1>(rows, count, depth, weights, out, ahead);
    constexpr int step = sizeof *out / sizeof *rows;
    RowSums<Math, ROWS> sums;
    sums.clear();
    for (const auto* end = rows + depth; rows != end;
         rows += 2 * step, weights += 2 * step * BLOCK) {
        ahead.step();
        sums.add(rows, depth, BlockSums<Math>::weights(weights));
        sums.add(rows + step, depth, BlockSums<Math>::weights(weights + step * BLOCK));
    }
    sums.store(out);
}

// rows [count][depth] x weights [depth / step][BLOCK][step] -> out [count][BLOCK].
template <class Math>
void multiply(const typename Math::Input* rows, int count, int64_t depth,
              const typename Math::Input* weights, typename Math::Output* out) {
    const int passes = (count + MAX_ROWS - 1) / MAX_ROWS;
    // A turn of the inner loop uses two cache lines of weights.
    Prefetch ahead{reinterpret_cast<const char*>(weights) + 8192,
                   (2 * CACHE_LINE + passes - 1) / passes};
    for (; count >= MAX_ROWS; count -= MAX_ROWS, rows += MAX_ROWS * depth, out += MAX_ROWS * BLOCK)
        multiply_rows<Math, MAX_ROWS>(rows, MAX_ROWS, depth, weights, out, ahead);
    if (count) multiply_rows<Math, MAX_ROWS - 1>(rows, count, depth, weights, out, ahead);
}
