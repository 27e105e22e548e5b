// A 3x3 layer by the method of winograd.h.

constexpr int MAX_WIDTH = 64;  // of a panel of outputs

template <class Math, int BLOCKS>
void convolve_panel(const Job& job, const Layer& layer, int64_t channel,
                    const typename Math::Input* patches, int64_t in_point) {
    using Output = typename Math::Output;
    using Outputs = std::conditional_t<std::is_same_v<Output, float>, Floats, Sums>;
    constexpr int width = BLOCKS * BLOCK;
    const int tiles = TILES * job.count;
    const int64_t depth = layer.inputs, out_point = tiles * width + BLOCK;
    Output* products = job.tensor<Output>(job.scratch);
    alignas(CACHE_LINE) Output board[SQUARES * BLOCK];

    // Weights are [panel][point][...], so a batch reads them once, in order.
    const auto* weights =
        job.constant<typename Math::Weight>(layer.weights) + channel * POINTS * depth;
    for (int point = 0; point < POINTS; ++point, weights += depth * width) {
#ifdef HAS_INNER_PRODUCTS
        if constexpr (std::is_same_v<Math, Words>)
            if (const uint32_t* first_sums = job.constant_or_null<uint32_t>(layer.first_sums)) {
                const auto* terms = reinterpret_cast<const uint32_t*>(patches + POINTS * in_point);
                multiply_tiles<BLOCKS>(patches + point * in_point, tiles, depth, weights,
                                       products + point * out_point,
                                       first_sums + point * layer.outputs + channel,
                                       terms + point * tiles);
                continue;
            }
#endif
        if constexpr (BLOCKS <= PANEL_BLOCKS)
            multiply<Math, BLOCKS>(patches + point * in_point, tiles, depth, depth, weights,
                                   products + point * out_point);
    }
    for (int p = 0; p < job.count; ++p)
        for (int c = 0; c < width; c += BLOCK) {
            gather_board<Outputs, width>(products + p * TILES * width + c, out_point, board);
            finish(job, layer, p, channel + c, board);
        }
}

template <class Math> void convolve(const Job& job, const Layer& layer) {
    using Input = typename Math::Input;
    const int tiles = TILES * job.count;
    const int64_t channels = layer.inputs;
    // A spare cache line keeps the points from falling into the same cache sets.
    const int64_t in_point = tiles * channels + CACHE_LINE / int64_t(sizeof(Input));
    Input* patches = job.tensor<Input>(job.scratch + 4 * POINTS * (tiles * MAX_WIDTH + BLOCK));

    for (int p = 0; p < job.count; ++p) {
        const Input* board = job.tensor<Input>(layer.source) + p * SQUARES * channels;
        Input* to = patches + p * TILES * channels;
        if constexpr (std::is_same_v<Input, float>)
            spread_board<Floats>(board, channels, to, in_point);
        else if (channels % WideShorts::lanes) spread_board<Shorts>(board, channels, to, in_point);
        else spread_board<WideShorts>(board, channels, to, in_point);
#ifdef HAS_INNER_PRODUCTS
        if constexpr (std::is_same_v<Math, Words>)
            if (layer.first_sums != NONE) {
                auto* terms = reinterpret_cast<uint32_t*>(patches + POINTS * in_point) + p * TILES;
                for (int point = 0; point < POINTS; ++point)
                    row_terms(to + point * in_point, TILES, channels, terms + point * tiles);
            }
#endif
    }
    int64_t channel = 0;
#ifdef HAS_INNER_PRODUCTS
    if constexpr (std::is_same_v<Math, Words>)
        for (; layer.first_sums != NONE && channel + MAX_WIDTH <= layer.outputs;
             channel += MAX_WIDTH)
            convolve_panel<Math, WIDE_BLOCKS>(job, layer, channel, patches, in_point);
#endif
    for (; channel + PANEL <= layer.outputs; channel += PANEL)
        convolve_panel<Math, PANEL_BLOCKS>(job, layer, channel, patches, in_point);
    if (channel < layer.outputs) convolve_panel<Math, 1>(job, layer, channel, patches, in_point);
}
