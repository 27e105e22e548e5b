// The direct product, for 1x1, 9x1, 1x9 and fully connected layers. The source rows that one row of
// the result reads are first put side by side.
//
// Where the processor multiplies bytes, each level is shifted into a byte's range on the way. That
// adds the shift times the sum of an output's weights to its sums, which `first_sums` undoes.

// `at` counts inputs from the start of `row`.
template <class Input, class Stored>
KERNEL void put_inputs(const Layer& layer, const Stored* __restrict from, int64_t count,
                       Input* __restrict rows, int64_t depth, int row, int64_t at) {
    const int least_byte = std::is_signed_v<Input> ? -128 : 0;
    const Stored shift = Stored(sizeof(Input) == 1 ? least_byte - layer.least_source_level : 0);
    if constexpr (sizeof(Input) == 1 && INTERLEAVED_ROWS == 2) {
        Input* to = rows + (row & ~1) * depth + 2 * at + (row & 1) * 8;
        for (int64_t i = 0; i < count; i += 8) put_eight(from + i, shift, to + 2 * i);
    } else {
        Input* to = rows + row * depth + at;
        for (int64_t i = 0; i < count; ++i) to[i] = Input(from[i] + shift);
    }
}

template <class Input, class Stored>
void gather_rows(const Job& job, const Layer& layer, const Stored* source, Input* rows) {
    const int64_t inputs = layer.inputs, depth = layer.tap_count * inputs;
    const int count = int(job.count * layer.rows);
    if (layer.by_rank)
        for (int row = 0; row < count; ++row)
            for (int file = 0; file < 9; ++file)
                put_inputs(layer, source + (row / 9 * SQUARES + 9 * file + row % 9) * inputs,
                           inputs, rows, depth, row, file * inputs);
    else if (INTERLEAVED_ROWS == 1) put_inputs(layer, source, count * depth, rows, depth, 0, 0);
    else
        for (int row = 0; row < count; ++row)
            put_inputs(layer, source + row * depth, depth, rows, depth, row, 0);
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
    if (!std::is_same_v<Input, Stored> || layer.by_rank) {
        // The spare row is for a product that takes its rows in pairs.
        rows = job.tensor<Input>(job.scratch + 4 * (job.count * layer.rows + 1) * PANEL);
        gather_rows(job, layer, job.tensor<Stored>(layer.source), rows);
    }
    int64_t channel = 0;
    for (; channel + PANEL <= layer.outputs; channel += PANEL)
        dense_panel<Math, PANEL_BLOCKS>(job, layer, channel, rows);
    if (channel < layer.outputs) dense_panel<Math, 1>(job, layer, channel, rows);
}
