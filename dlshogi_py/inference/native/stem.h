// The first convolution, straight from the bit-packed planes. About one bit in sixteen is set, so
// adding up the weights of the set bits around each square costs less than any product.

constexpr int PACKED_BYTES = 664;
constexpr int STEM_WIDTH = 64;   // the channels whose sums stay in registers
constexpr int MAX_ADDED = 256;   // this many INT8 weights always fit 16 bits

// For each rank, the set bits that its squares see, file after file. A square's are then one run.
struct SetBits {
    int32_t* places;  // of each bit's weights, if it were seen from square 0
    int starts[9][10];

    SetBits(const uint8_t* packed, int side, int32_t* room) : places(room) {
        int32_t* by_square = room + 9 * 9 * side * 64;
        int ends[SQUARES + 1] = {}, count = 0;
        for (int square = 0; square < SQUARES; ++square) {
            uint64_t planes;
            std::memcpy(&planes, packed + 8 * square, sizeof planes);
            const int tap = (square / 9 + side / 2) * side + square % 9 + side / 2;
            for (; planes; planes &= planes - 1)
                by_square[count++] = (lowest_bit(planes) * side * side + tap) * STEM_WIDTH;
            ends[square + 1] = count;
        }
        count = 0;
        for (int rank = 0; rank < 9; ++rank) {
            const int low = rank > side / 2 ? rank - side / 2 : 0;
            const int high = rank + side / 2 < 8 ? rank + side / 2 : 8;
            for (int file = 0; file < 9; ++file) {
                starts[rank][file] = count;
                const int first = ends[9 * file + low], size = ends[9 * file + high + 1] - first;
                // Whole cache lines are quicker to copy, and the next run overwrites the excess.
                for (int i = 0; i < size; i += 16)
                    std::memcpy(places + count + i, by_square + first + i, CACHE_LINE);
                count += size;
            }
            starts[rank][9] = count;
        }
    }
};

template <class V, class T>
KERNEL void add_weights(const T* weights, int64_t shift, const int32_t* place, const int32_t* end,
                        float* out) {
    constexpr int VECTORS = STEM_WIDTH / V::lanes;
    alignas(CACHE_LINE) T part[STEM_WIDTH];
    for (int c = 0; c < STEM_WIDTH; c += LANES) Floats::all(0).store(out + c);
    while (place != end) {
        V sums[VECTORS];
        for (int i = 0; i < VECTORS; ++i) sums[i] = V::all(0);
        for (const int32_t* last = end - place > MAX_ADDED ? place + MAX_ADDED : end; place != last;
             ++place)
            for (int i = 0; i < VECTORS; ++i)
                sums[i] = sums[i] + V::load(weights + (*place - shift) + i * V::lanes);
        for (int i = 0; i < VECTORS; ++i) sums[i].store(part + i * V::lanes);
        for (int c = 0; c < STEM_WIDTH; c += LANES)
            (Floats::load(out + c) + load_floats(part + c)).store(out + c);
    }
}

// Weights are [outputs / STEM_WIDTH][64 planes][side][side][STEM_WIDTH]. The sums go on as floats,
// which hold whole numbers of this size exactly.
template <class V, class T> void stem(const Job& job, const Layer& layer) {
    int side = 1;
    while (side * side < layer.tap_count) side += 2;
    float* board = job.tensor<float>(job.scratch);
    for (int p = 0; p < job.count; ++p) {
        const SetBits bits(job.packed + p * PACKED_BYTES, side,
                           job.tensor<int32_t>(job.scratch) + SQUARES * STEM_WIDTH);
        for (int64_t channel = 0; channel < layer.outputs; channel += STEM_WIDTH) {
            const T* weights = job.constant<T>(layer.weights) + channel * 64 * layer.tap_count;
            for (int file = 0; file < 9; ++file) {
                const int low = file > side / 2 ? file - side / 2 : 0;
                const int high = file + side / 2 < 8 ? file + side / 2 : 8;
                for (int rank = 0; rank < 9; ++rank)
                    add_weights<V>(weights, (file * side + rank) * STEM_WIDTH,
                                   bits.places + bits.starts[rank][low],
                                   bits.places + bits.starts[rank][high + 1],
                                   board + (9 * file + rank) * STEM_WIDTH);
            }
            for (int c = 0; c < STEM_WIDTH && channel + c < layer.outputs; c += BLOCK)
                finish(job, layer, p, channel + c, board + c, STEM_WIDTH);
        }
    }
}
