// A 3x3 layer as a direct product of bytes. One tap in seven falls off the board, so the squares
// are sorted into nine kinds (first, inner or last file, by the same of ranks), and each kind
// multiplies only the taps that it has. `first_sums` has a row for each kind.

struct Lines {  // of one kind, along one axis
    int first, count, first_tap, taps;
};
constexpr Lines KINDS_OF_LINE[3] = {{0, 1, 1, 2}, {1, 7, 0, 3}, {8, 1, 0, 2}};

struct Squares {  // of one kind, in all the positions
    Lines files, ranks;
    int count;
    int64_t run, depth;  // the inputs from one file, and from all
    KERNEL Squares(const Job& job, const Layer& layer, int kind)
        : files(KINDS_OF_LINE[kind / 3]),
          ranks(KINDS_OF_LINE[kind % 3]),
          count(job.count * files.count * ranks.count),
          run(ranks.taps * layer.inputs),
          depth(files.taps * run) {}
    KERNEL int64_t bytes() const { return (count + count % INTERLEAVED_ROWS) * depth; }
    // The row of the result that is their `index`th.
    KERNEL int row(int index) const {
        const int file = index / ranks.count % files.count, rank = index % ranks.count;
        const int position = index / (ranks.count * files.count);
        return SQUARES * position + 9 * (files.first + file) + ranks.first + rank;
    }
};

template <class Math, int BLOCKS>
void neighbours_panel(const Job& job, const Layer& layer, int64_t channel,
                      const typename Math::Input* rows) {
    constexpr int width = BLOCKS * BLOCK;
    const int8_t* panel = job.constant<int8_t>(layer.weights) + channel * 9 * layer.inputs;
    uint32_t* boards = job.tensor<uint32_t>(job.scratch);
    uint32_t* sums = boards + job.count * SQUARES * width;
    for (int kind = 0; kind < 9; ++kind) {
        const Squares some(job, layer, kind);
        const uint32_t* first = job.constant<uint32_t>(layer.first_sums) + kind * layer.outputs;
        // With three taps from each file, the weights follow on from one file to the next.
        const int64_t step = some.ranks.taps == 3 ? some.depth : some.run;
        int tap = 3 * some.files.first_tap + some.ranks.first_tap;
        for (int64_t done = 0; done != some.depth; done += step, tap += 3)
            multiply<Math, BLOCKS>(rows + INTERLEAVED_ROWS * done, some.count, some.depth, step,
                                   panel + tap * layer.inputs * width, sums,
                                   done ? sums : first + channel, done ? width : 0);
        for (int index = 0; index < some.count; ++index)
            std::memcpy(boards + some.row(index) * width, sums + index * width, 4 * width);
        rows += some.bytes();
    }
    for (int p = 0; p < job.count; ++p)
        for (int c = 0; c < width; c += BLOCK)
            finish(job, layer, p, channel + c, boards + p * SQUARES * width + c, width);
}

#ifdef HAS_TAPS
// With the bytes as [square][position][channel], a tap is one distance for every row, so no input
// is copied nine times. But a square of the edge then has only a row for each position.
template <class Math> void convolve_by_squares(const Job& job, const Layer& layer) {
    const int64_t count = job.count, inputs = layer.inputs;
    uint32_t* sums = job.tensor<uint32_t>(job.scratch);
    int8_t* rows = job.tensor<int8_t>(job.scratch + 4 * count * SQUARES * BLOCK);
    for (int p = 0; p < count; ++p)
        for (int square = 0; square < SQUARES; ++square)
            put_inputs(layer, job.tensor<int16_t>(layer.source) + (p * SQUARES + square) * inputs,
                       inputs, rows, inputs, int(square * count + p), 0);
    Taps of_kind[9];
    for (int kind = 0; kind < 9; ++kind) {
        const Lines files = KINDS_OF_LINE[kind / 3], ranks = KINDS_OF_LINE[kind % 3];
        Taps& taps = of_kind[kind];
        taps.count = files.taps * ranks.taps;
        for (int i = 0; i < taps.count; ++i) {
            const int file = files.first_tap + i / ranks.taps;
            const int rank = ranks.first_tap + i % ranks.taps;
            taps.inputs[i] = (9 * (file - 1) + rank - 1) * count * inputs;
            taps.weights[i] = (3 * file + rank) * inputs * BLOCK;
        }
    }
    for (int64_t channel = 0; channel < layer.outputs; channel += BLOCK) {
        const int8_t* panel = job.constant<int8_t>(layer.weights) + channel * 9 * inputs;
        for (int kind = 0; kind < 9; ++kind) {
            const Lines files = KINDS_OF_LINE[kind / 3], ranks = KINDS_OF_LINE[kind % 3];
            const uint32_t* first = job.constant<uint32_t>(layer.first_sums) + kind * layer.outputs;
            for (int file = files.first; file < files.first + files.count; ++file) {
                const int64_t row = (9 * file + ranks.first) * count;
                multiply<Math, 1>(rows + row * inputs, int(ranks.count * count), inputs, inputs,
                                  panel, sums + row * BLOCK, first + channel, 0, of_kind[kind]);
            }
        }
        for (int p = 0; p < count; ++p)
            finish(job, layer, p, channel, sums + p * BLOCK, count * BLOCK);
    }
}
#endif

template <class Math> void convolve_bytes(const Job& job, const Layer& layer) {
#ifdef HAS_TAPS
    // One position takes fewer instructions as below, and so does any odd count on i8mm.
    if (job.count > 1 && job.count % INTERLEAVED_ROWS == 0)
        return convolve_by_squares<Math>(job, layer);
#endif
    using Input = typename Math::Input;
    Input* rows = job.tensor<Input>(job.scratch + 4 * 2 * job.count * SQUARES * PANEL);
    Input* next = rows;
    for (int kind = 0; kind < 9; ++kind) {
        const Squares some(job, layer, kind);
        for (int index = 0; index < some.count; ++index)
            for (int file = 0; file < some.files.taps; ++file) {
                const int across = some.files.first_tap + file - 1, up = some.ranks.first_tap - 1;
                const int64_t from = (some.row(index) + 9 * across + up) * layer.inputs;
                put_inputs(layer, job.tensor<int16_t>(layer.source) + from, some.run, next,
                           some.depth, index, file * some.run);
            }
        next += some.bytes();
    }
    int64_t channel = 0;
    for (; channel + PANEL <= layer.outputs; channel += PANEL)
        neighbours_panel<Math, PANEL_BLOCKS>(job, layer, channel, rows);
    if (channel < layer.outputs) neighbours_panel<Math, 1>(job, layer, channel, rows);
}
