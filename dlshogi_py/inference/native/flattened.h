// The value head's first dense layer, in an INT8 network that leaves it in floats. It reads a whole
// board for one row of outputs, so fetching its weights is most of its cost. As 16-bit integers
// they are half the bytes, and about as fine as the FP16 that a GPU gives this layer.
//
// Each position's inputs are scaled to a length (the root of the sum of squares) of INPUT_LENGTH,
// and weights.py keeps each output's weights under a length of 2^16. A sum is at most the product
// of the two lengths, so it fits 32 bits.

constexpr float INPUT_LENGTH = 32000;  // which leaves room for rounding, under 2^15

// Returns the value of one step. The source's padding is left out.
float to_words(const Layer& layer, const float* source, int16_t* row) {
    alignas(CACHE_LINE) float lanes[BLOCK];
    Floats block[PARTS];
    for (int part = 0; part < PARTS; ++part) block[part] = Floats::all(0);
    for (int64_t at = 0; at < layer.tap_count * layer.inputs; at += BLOCK)
        for (int part = 0; part < PARTS; ++part) {
            const Floats x = Floats::load(source + at + part * LANES);
            block[part] = multiply_add(x, x, block[part]);
        }
    for (int part = 0; part < PARTS; ++part) block[part].store(lanes + part * LANES);
    float squares = 1e-30f;  // for a board of zeros
    for (const float lane : lanes) squares += lane;
    square_root(Floats::all(squares)).store(lanes);
    const Floats steps_in_one = Floats::all(INPUT_LENGTH / lanes[0]);
    for (int64_t tap = 0; tap < layer.tap_count; ++tap, source += layer.inputs)
        for (int64_t c = 0; c < layer.inputs; c += BLOCK) {
            for (int part = 0; part < PARTS; ++part)
                block[part] = Floats::load(source + c + part * LANES) * steps_in_one;
            store_words(row + tap * layer.word_inputs + c, block);
        }
    return lanes[0] / INPUT_LENGTH;
}

template <class Math, int BLOCKS>
void flattened_panel(const Job& job, const Layer& layer, int64_t channel, const int16_t* rows,
                     int64_t depth, const float* steps) {
    constexpr int width = BLOCKS * BLOCK;
    alignas(CACHE_LINE) float values[BLOCK];
    uint32_t* sums = job.tensor<uint32_t>(job.scratch);
    multiply<Math, BLOCKS>(rows, job.count, depth, depth,
                           job.constant<int16_t>(layer.weights) + channel * depth, sums);
    for (int p = 0; p < job.count; ++p)
        for (int c = 0; c < width; c += BLOCK) {
            for (int i = 0; i < BLOCK; i += LANES)
                (load_floats(sums + p * width + c + i) * Floats::all(steps[p])).store(values + i);
            finish(job, layer, p, channel + c, values);
        }
}

template <class Math> void dense_in_words(const Job& job, const Layer& layer) {
    const int64_t depth = (layer.tap_count * layer.word_inputs + BLOCK - 1) / BLOCK * BLOCK;
    float* steps = job.tensor<float>(job.scratch) + job.count * PANEL;
    int16_t* rows = reinterpret_cast<int16_t*>(steps + job.count);
    for (int p = 0; p < job.count; ++p)
        steps[p] =
            to_words(layer, job.tensor<float>(layer.source) + p * layer.tap_count * layer.inputs,
                     rows + p * depth);
    int64_t channel = 0;
    for (; channel + PANEL <= layer.outputs; channel += PANEL)
        flattened_panel<Math, PANEL_BLOCKS>(job, layer, channel, rows, depth, steps);
    if (channel < layer.outputs) flattened_panel<Math, 1>(job, layer, channel, rows, depth, steps);
}
