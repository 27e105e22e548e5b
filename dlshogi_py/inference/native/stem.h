// The first convolution, straight from the bit-packed planes. About one bit in sixteen is set, so
// adding each set bit's nine weights to the squares around it costs less than any product.
//
// INT8 sums are kept in 16 bits. They fit, since a real position sets at most 19 bits a square.

constexpr int PACKED_BYTES = 664;
constexpr int FRAMED = 11;  // the board with a margin all round, which takes what falls off it

// Weights are [plane][3][3][outputs], turned half round so that they lie as the squares do.
template <class V, class T> void stem(const Job& job, const Layer& layer) {
    const int64_t width = layer.outputs;
    T* sums = job.tensor<T>(job.scratch);
    alignas(CACHE_LINE) T board[SQUARES][BLOCK];
    for (int p = 0; p < job.count; ++p) {
        std::memset(sums, 0, FRAMED * FRAMED * width * sizeof(T));
        for (int square = 0; square < SQUARES; ++square) {
            uint64_t planes;
            std::memcpy(&planes, job.packed + p * PACKED_BYTES + 8 * square, sizeof planes);
            T* corner = sums + (square / 9 * FRAMED + square % 9) * width;
            for (; planes; planes &= planes - 1) {
                const T* weights = job.constant<T>(layer.weights) + lowest_bit(planes) * 9 * width;
                for (int64_t i = 0; i < 3 * width; i += V::lanes)
                    for (int file = 0; file < 3; ++file) {
                        T* to = corner + file * FRAMED * width + i;
                        (V::load(to) + V::load(weights + file * 3 * width + i)).store(to);
                    }
            }
        }
        for (int64_t channel = 0; channel < width; channel += BLOCK) {
            for (int file = 0; file < 9; ++file)
                for (int rank = 0; rank < 9; ++rank)
                    std::memcpy(board[9 * file + rank],
                                sums + ((file + 1) * FRAMED + rank + 1) * width + channel,
                                sizeof board[0]);
            finish(job, layer, p, channel, &board[0][0]);
        }
    }
}
