// The direct product, for 1x1, 9x1, 1x9 and fully connected layers, and for 3x3 without Winograd's
// method. The source rows that one row of the result reads are first put side by side.
//
// Where the processor multiplies bytes, each level is shifted into a byte's range on the way. That
// changes every sum of an output by the shift times the sum of its weights, which `first_sums` undoes.

constexpr int OFF_BOARD = -1;

KERNEL int source_row(const Layer& layer, int row, int tap) {
    if (layer.taps == CONSECUTIVE) return row * int(layer.tap_count) + tap;
    if (layer.taps == SAME_RANK) return 9 * tap + row;
    const int file = row / 9 + tap / 3 - 1, rank = row % 9 + tap % 3 - 1;
    return file < 0 || file > 8 || rank < 0 || rank > 8 ? OFF_BOARD : 9 * file + rank;
}

// `at` counts inputs from the start of a row. A null `from` stands for zeros.
template <class Input, class Stored>
KERNEL void put_inputs(const Stored* __restrict from, int64_t count, Stored shift,
                       Input* __restrict rows, int64_t depth, int row, int64_t at) {
    if constexpr (sizeof(Input) == 1 && INTERLEAVED_ROWS == 2) {
        Input* to = rows + (row & ~1) * depth + 2 * at + (row & 1) * 8;
        for (int64_t i = 0; i < count; i += 8, to += 16) put_eight(from ? from + i : from, shift, to);
    } else {
        Input* to = rows + row * depth + at;
        if (!from) for (int64_t i = 0; i < count; ++i) to[i] = Input(shift);
        else for (int64_t i = 0; i < count; ++i) to[i] = Input(from[i] + shift);
    }
}

template <class Input, class Stored>
void gather_rows(const Job& job, const Layer& layer, Input* rows) {
    const int64_t inputs = layer.inputs, depth = layer.tap_count * inputs;
    const int64_t source_rows = layer.taps == NEIGHBOURS ? SQUARES : layer.rows * layer.tap_count;
    const int least_byte = std::is_signed_v<Input> ? -128 : 0;
    const Stored shift = Stored(sizeof(Input) == 1 ? least_byte - layer.least_source_level : 0);
    const Stored* source = job.tensor<Stored>(layer.source);
    if (layer.taps == CONSECUTIVE && INTERLEAVED_ROWS == 1)
        return put_inputs(source, job.count * layer.rows * depth, shift, rows, depth, 0, 0);
    for (int p = 0, next = 0; p < job.count; ++p, source += source_rows * inputs)
        for (int row = 0; row < layer.rows; ++row, ++next)
            for (int tap = 0; tap < layer.tap_count; ++tap) {
                const int from = source_row(layer, row, tap);
                put_inputs(from == OFF_BOARD ? nullptr : source + from * inputs, inputs, shift, rows,
                           depth, next, tap * inputs);
            }
}

template <class Math, int BLOCKS>
void dense_panel(const Job& job, const Layer& layer, int64_t channel,
                 const typename Math::Input* rows) {
    using Output = typename Math::Output;
    constexpr int width = BLOCKS * BLOCK;
    const int count = int(job.count * layer.rows);
    const int64_t depth = layer.tap_count * layer.inputs;
    const auto* weights = job.constant<typename Math::Weight>(layer.weights) + channel * depth;
    Output* products = job.tensor<Output>(job.scratch);
    if constexpr (sizeof *rows == 1)
        multiply<Math, BLOCKS>(rows, count, depth, depth, weights, products,
                               job.constant<Output>(layer.first_sums) + channel);
    else multiply<Math, BLOCKS>(rows, count, depth, depth, weights, products);
    for (int p = 0; p < job.count; ++p)
        for (int c = 0; c < width; c += BLOCK)
            finish(job, layer, p, channel + c, products + p * layer.rows * width + c, width);
}

template <class Math, class Stored> void dense(const Job& job, const Layer& layer) {
    using Input = typename Math::Input;
    Input* rows = job.tensor<Input>(layer.source);
    if (!std::is_same_v<Input, Stored> || layer.taps != CONSECUTIVE) {
        // The spare row is for a product that takes its rows in pairs.
        rows = job.tensor<Input>(job.scratch + 4 * (job.count * layer.rows + 1) * PANEL);
        gather_rows<Input, Stored>(job, layer, rows);
    }
    int64_t channel = 0;
    for (; channel + PANEL <= layer.outputs; channel += PANEL)
        dense_panel<Math, PANEL_BLOCKS>(job, layer, channel, rows);
    if (channel < layer.outputs) dense_panel<Math, 1>(job, layer, channel, rows);
}
