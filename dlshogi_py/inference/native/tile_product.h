// INT8 layers on a matrix unit: 3x3 and 1x1 convolutions, the stem and dense layers, all direct.
// Include it after network.h, the operations on tiles, and the three on vectors that amx.cpp adds.
//
// Two tiles of inputs, two of weights and their four of sums fill the registers. A step multiplies
// 64 inputs. The weights of a panel stay near the core while all the rows pass. Between its steps a
// pair of tiles finishes the sums of the pair before, so the vector unit and the matrix unit work
// at the same time.
#include "tile_rows.h"
#include "tile_finish.h"

constexpr int TILE_BYTES = TILE_ROWS * ROW_BYTES;
constexpr int SUMS = 0, INPUTS = 4, WEIGHTS = 6;  // the first register of each

// HALF is which tile of the pair.
template <int HALF, int BLOCKS> KERNEL void start_sums(const uint32_t* first_sums) {
    load_tile<SUMS + 2 * HALF>(first_sums, 0);  // with no stride, every row gets the same
    if constexpr (BLOCKS == 2) load_tile<SUMS + 2 * HALF + 1>(first_sums + BLOCK, 0);
}
template <int HALF, int BLOCKS> KERNEL void add_step(const int8_t* inputs) {
    stream_tile<INPUTS + HALF>(inputs, ROW_BYTES);
    add_tile_product<SUMS + 2 * HALF, INPUTS + HALF, WEIGHTS>();
    if constexpr (BLOCKS == 2) add_tile_product<SUMS + 2 * HALF + 1, INPUTS + HALF, WEIGHTS + 1>();
}
template <int HALF, int BLOCKS> KERNEL void store_sums(uint32_t* sums) {
    uint32_t* to = sums + HALF * TILE_ROWS * TILE_PANEL;
    store_tile<SUMS + 2 * HALF>(to, 4 * TILE_PANEL);
    if constexpr (BLOCKS == 2) store_tile<SUMS + 2 * HALF + 1>(to + BLOCK, 4 * TILE_PANEL);
}

struct TileProduct {
    const Job& job;
    const Layer& layer;
    const TileRows& order;
    const int8_t* inputs;
    int taps;        // 9, or 1 if they are side by side
    int64_t planes;  // the steps of each tap
    Unfinished waiting{};
    alignas(CACHE_LINE) uint32_t sums[PAIR_ROWS * TILE_PANEL];

    template <int BLOCKS> void panel(int64_t channel) {
        constexpr int step_bytes = BLOCKS * TILE_BYTES;
        const int8_t* weights =
            job.constant<int8_t>(layer.weights) + channel * taps * planes * ROW_BYTES;
        const uint32_t* first_sums = job.constant<uint32_t>(layer.first_sums) + channel;
        const int64_t kind_stride = taps == 9 ? layer.outputs : 0;
        const int64_t plane_bytes = order.offset(0, ROW_BYTES);
        // The weights that follow, of this layer or the next, are fetched evenly meanwhile.
        const int8_t* ahead = weights + taps * planes * step_bytes;
        const int lines = (step_bytes / CACHE_LINE + order.pair_count - 1) / order.pair_count;
        int8_t* out_bytes =
            layer.out_in_tiles ? job.tensor<int8_t>(layer.out_levels) + order.offset(0, channel)
                               : nullptr;

        for (const Pair* pair = order.pairs; pair != order.pairs + order.pair_count; ++pair) {
            const Tile first = pair->tiles[0], second = pair->tiles[1];
            const int of_first = taps == 9 ? first.taps : 1;
            const int of_second = taps == 9 ? second.taps : second.taps != 0;
            int64_t steps = 0;
            for (int left = of_first | of_second; left; left &= left - 1) steps += planes;
            const int64_t turns = (waiting.end - waiting.next) / ROWS_AT_ONCE;
            int64_t owed = 0;  // turns of finishing, times `steps`

            start_sums<0, BLOCKS>(first_sums + first.kind * kind_stride);
            if (of_second) start_sums<1, BLOCKS>(first_sums + second.kind * kind_stride);
            for (int left = of_first | of_second; left; left &= left - 1) {
                const int tap = lowest_bit(left);
                const int lines_away = taps == 9 ? 10 * (tap / 3 - 1) + tap % 3 - 1 : 0;
                const int8_t* by = weights + tap * planes * step_bytes;
                int64_t from = lines_away * order.positions * ROW_BYTES;
                for (int64_t k = 0; k < planes; ++k, by += step_bytes, from += plane_bytes) {
                    load_tile<WEIGHTS>(by, ROW_BYTES);
                    if constexpr (BLOCKS == 2) load_tile<WEIGHTS + 1>(by + TILE_BYTES, ROW_BYTES);
                    if (of_first >> tap & 1)
                        add_step<0, BLOCKS>(inputs + (from + first.at * ROW_BYTES));
                    if (of_second >> tap & 1)
                        add_step<1, BLOCKS>(inputs + (from + second.at * ROW_BYTES));
                    for (int i = 0; i < lines; ++i, ahead += CACHE_LINE) fetch_soon(ahead);
                    for (owed += turns; owed >= steps; owed -= steps)
                        waiting.finish_some(job, layer);
                }
            }
            store_sums<0, BLOCKS>(sums);
            if (of_second) store_sums<1, BLOCKS>(sums);
            waiting = {FINISH_BY_ACTIVATION<BLOCKS>[layer.activation], sums,
                       order.places + pair->first_place, order.places + pair->end_place,
                       channel, out_bytes};
        }
    }
};

void run_on_tiles(const Job& job, const Layer& layer, const TileRows& order) {
    const bool is_stem = layer.kind == STEM_INT8, is_3x3 = layer.kind != DENSE_INT8;
    const int64_t side_by_side = is_3x3 ? 1 : layer.tap_count;
    const int64_t depth = is_stem ? ROW_BYTES : side_by_side * layer.inputs;
    int8_t* inputs = job.tensor<int8_t>(layer.source_in_tiles ? layer.source : job.scratch);
    if (is_stem) unpack_for_tiles(job, order, inputs);
    else if (!layer.source_in_tiles) gather_for_tiles(job, layer, order, side_by_side, inputs);
    if (is_3x3) order.surround(inputs, depth, is_stem ? 0 : zero_point(layer.least_source_level));

    // Where `depth` ends within a step, the rest is any bytes times weights of zero.
    TileProduct product{job, layer, order, inputs, is_3x3 ? 9 : 1,
                        (depth + ROW_BYTES - 1) / ROW_BYTES};
    int64_t channel = 0;
    for (; channel + TILE_PANEL <= layer.outputs; channel += TILE_PANEL) product.panel<2>(channel);
    if (channel < layer.outputs) product.panel<1>(channel);
    while (product.waiting.next != product.waiting.end) product.waiting.finish_some(job, layer);
}

// Every batch configures the tiles, since the shapes belong to a thread and another library may
// change them. Releasing them spares the system saving 8 KB at each switch of threads.
void run_layers_with_tiles(const Job& job) {
    const TileRows board(SQUARES, job.count);
    configure_tiles(WHOLE_TILES);
    Job one = job;
    one.layer_count = 1;
    for (; one.layers != job.layers + job.layer_count; ++one.layers) {
        const Layer& layer = *one.layers;
        if (!layer.on_tiles) run_layers(one);
        else if (layer.rows == SQUARES) run_on_tiles(job, layer, board);
        else run_on_tiles(job, layer, TileRows(int(layer.rows), job.count));
    }
    release_tiles();
}
