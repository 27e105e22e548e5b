// The work of finish.h, operation for operation, on a few rows of a pair of tiles. Each of these
// rows may be of another position. All are read before any is written, so a row may come twice, and
// the result may lie over the skip.

constexpr int TILE_PANEL = 2 * BLOCK;  // the outputs that a pair of tiles gets at a time

struct Unfinished;
using FinishSome = void (*)(const Job&, const Layer&, const Unfinished&);

struct Unfinished {
    FinishSome finish;
    const uint32_t* sums;  // [PAIR_ROWS][TILE_PANEL]
    const Place *next, *end;
    int64_t channel;
    int8_t* out_bytes;  // at that channel, if the levels stay in the tiles' order

    KERNEL void finish_some(const Job& job, const Layer& layer) {
        finish(job, layer, *this);
        next += ROWS_AT_ONCE;
    }
};

template <int BLOCKS, int ACTIVATION>
void finish_some(const Job& job, const Layer& layer, const Unfinished& work) {
    constexpr int ROWS = ROWS_AT_ONCE * BLOCKS, IN_ROW = BLOCKS * PARTS;
    const int64_t width = layer.outputs, channel = work.channel;
    const Place* places = work.next;
    int64_t at[ROWS_AT_ONCE];
    UNROLLED for (int r = 0; r < ROWS_AT_ONCE; ++r) at[r] = places[r].index * width + channel;
    // Of vector i: its row, its first channel within the panel, and its place in a tensor.
#define ROW places[i / IN_ROW]
#define LANE (i % IN_ROW * LANES)
#define AT (at[i / IN_ROW] + LANE)
#define CONSTANT(name) Floats::load(job.constant<float>(layer.name) + channel + LANE)
#define TENSOR(name, row) \
    Floats::load(job.tensor<float>(layer.name) + (row) * width + channel + LANE)

    if constexpr (ACTIVATION == RAW_SUMS) {
        EVERY Sums::load(work.sums + ROW.in_pair * TILE_PANEL + LANE)
            .store(job.tensor<uint32_t>(layer.out) + AT);
        return;
    }
    Patch<ROWS> x;
    EVERY x.v[i] = load_floats(work.sums + ROW.in_pair * TILE_PANEL + LANE);
    if (layer.gate == NONE && layer.shift == NONE) {
        EVERY x.v[i] = multiply_add(x.v[i], CONSTANT(scale), CONSTANT(bias));
    } else {
        Patch<ROWS> scale, bias;
        EVERY scale.v[i] = CONSTANT(scale), bias.v[i] = CONSTANT(bias);
        if (layer.gate != NONE) {
            EVERY scale.v[i] = scale.v[i] * TENSOR(gate, ROW.position);
            EVERY bias.v[i] = bias.v[i] * TENSOR(gate, ROW.position);
        }
        if (layer.shift != NONE) EVERY bias.v[i] = bias.v[i] + TENSOR(shift, ROW.position);
        EVERY x.v[i] = multiply_add(x.v[i], scale.v[i], bias.v[i]);
    }
    if (layer.file_shift != NONE)
        EVERY x.v[i] = x.v[i] + TENSOR(file_shift, 9 * ROW.position + ROW.row / 9);
    if (layer.rank_shift != NONE)
        EVERY x.v[i] = x.v[i] + TENSOR(rank_shift, 9 * ROW.position + ROW.row % 9);
    if (const float* embedding = job.constant_or_null<float>(layer.embedding))
        EVERY x.v[i] = x.v[i] + load_floats(embedding + ROW.row * width + channel + LANE);
    if (const float* skip = tensor_or_null<float>(job, layer.skip, 0)) {
        // The rows are too far apart for the processor to foresee those of the next pair.
        EVERY fetch_soon(skip + places[PAIR_ROWS + i / IN_ROW].index * width + channel + LANE);
        EVERY x.v[i] = x.v[i] + load_floats(skip + AT);
    }
    if (const int16_t* levels = tensor_or_null<int16_t>(job, layer.skip_levels, 0))
        EVERY x.v[i] = multiply_add(load_floats(levels + AT), CONSTANT(skip_step), x.v[i]);
    Floats slope[IN_ROW];
    UNROLLED for (int i = 0; i < IN_ROW; ++i) slope[i] = CONSTANT(slope) * Floats::all(-LOG2_E);
    activate<ACTIVATION>(x, slope);
    if (const float* factor = tensor_or_null<float>(job, layer.factor, 0))
        EVERY x.v[i] = x.v[i] * load_floats(factor + AT);
    if (float* out = tensor_or_null<float>(job, layer.out, 0)) EVERY x.v[i].store(out + AT);
    if (int16_t* levels = tensor_or_null<int16_t>(job, layer.out_levels, 0)) {
        const int16_t least = int16_t(layer.least_level);
        EVERY x.v[i] = x.v[i] * CONSTANT(out_steps_in_one);
        if (int8_t* bytes = work.out_bytes) {
            // A last block on its own is written twice, the second time over padding.
            UNROLLED for (int i = 0; i < PARTS * ROWS; i += IN_ROW)
                store_bytes(bytes + ROW.at * ROW_BYTES, x.v + i, x.v + i + IN_ROW - PARTS,
                            zero_point(least));
        } else {
            UNROLLED for (int i = 0; i < PARTS * ROWS; i += PARTS)
                store_levels(levels + AT, x.v + i, least);
        }
    }
#undef ROW
#undef LANE
#undef AT
#undef CONSTANT
#undef TENSOR
}

template <int BLOCKS>
constexpr FinishSome FINISH_BY_ACTIVATION[] = {
    finish_some<BLOCKS, LINEAR>, finish_some<BLOCKS, RELU>, finish_some<BLOCKS, SWISH>,
    finish_some<BLOCKS, SIGMOID>, finish_some<BLOCKS, RAW_SUMS>};
