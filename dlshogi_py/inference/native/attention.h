// Self-attention over the squares, in floats; `Attention` in fused/steps.py has the formula.
// A vector's lanes are queries throughout, so softmax and the norms never add across a vector.

constexpr int QUERIES = 96;  // the squares, in whole panels
constexpr int KEYS = 84;     // the squares, in whole steps of a product

// 1 / root mean square of each column of [channels][WIDTH].
template <int WIDTH> KERNEL void inverse_norms(const float* x, int64_t channels, int64_t stride,
                                               float epsilon, float* out) {
    for (int lane = 0; lane < WIDTH; lane += LANES) {
        Floats sum = Floats::all(0);
        for (int64_t c = 0; c < channels; ++c) {
            const Floats value = Floats::load(x + c * stride + lane);
            sum = sum + value * value;
        }
        const Floats mean = sum * Floats::all(1.f / float(channels)) + Floats::all(epsilon);
        (Floats::all(1.f) / square_root(mean)).store(out + lane);
    }
}

// One block of scores [key][PANEL] becomes powers of two, and `shares` 1 / their sum over the keys.
// The weights and the bias already have the factor log2(e).
KERNEL void exponentiate(float* scores, const float* key_norms, const float* bias, float* shares) {
    constexpr int ROWS = PATCH_ROWS;
    Patch<ROWS> x;
    Floats most[PARTS], sum[PARTS];
    for (int part = 0; part < PARTS; ++part)
        most[part] = Floats::all(-3e38f), sum[part] = Floats::all(0);
    for (int key = 0; key < SQUARES; ++key)
        for (int part = 0; part < PARTS; ++part) {
            float* at = scores + key * PANEL + part * LANES;
            Floats score = Floats::load(at);
            if (key_norms) score = score * Floats::all(key_norms[key]);
            if (bias) score = score + Floats::load(bias + key * QUERIES + part * LANES);
            score.store(at);
            most[part] = larger(most[part], score);
        }
    for (float* at = scores; at != scores + SQUARES * PANEL; at += ROWS * PANEL) {
        // Smaller powers add nothing, and their products would be slow denormal numbers.
        EVERY x.v[i] = Floats::load(at + i / PARTS * PANEL + i % PARTS * LANES) - most[i % PARTS];
        EVERY x.v[i] = larger(Floats::all(-60.f), x.v[i]);
        exp2_plus(x, 0);
        EVERY x.v[i].store(at + i / PARTS * PANEL + i % PARTS * LANES);
        EVERY sum[i % PARTS] = sum[i % PARTS] + x.v[i];
    }
    for (int part = 0; part < PARTS; ++part)
        (Floats::all(1.f) / sum[part]).store(shares + part * LANES);
}

// `q` is the head's first channel in the source, and `out` in the result [81][layer.outputs].
void attend_head(const Job& job, const Layer& layer, int64_t head, const float* q, float* out,
                 float* scratch) {
    const int64_t size = layer.head_channels, depth = (size + 3) & ~3, stride = layer.inputs;
    const float *k = q + layer.heads * size, *v = k + layer.heads * size,
                *g = v + layer.heads * size;
    const float* weights = job.constant<float>(layer.weights) + head * size;
    const float* epsilon = job.constant_or_null<float>(layer.epsilon);
    const float* bias = job.constant_or_null<float>(layer.score_bias);
    float *values = scratch, *panel = values + depth * QUERIES, *mixed = panel + depth * PANEL;
    alignas(CACHE_LINE) float scores[KEYS * PANEL], key_norms[QUERIES], each_query[PANEL];
    std::memset(scratch, 0, depth * (QUERIES + PANEL) * sizeof(float));
    std::memset(scores + SQUARES * PANEL, 0, (KEYS - SQUARES) * PANEL * sizeof(float));

    if (epsilon) {
        transpose(k, stride, SQUARES, size, values, QUERIES);
        inverse_norms<QUERIES>(values, size, QUERIES, *epsilon, key_norms);
    }
    transpose(v, stride, SQUARES, size, values, QUERIES);
    for (int first = 0; first < SQUARES; first += PANEL) {
        const int queries = SQUARES - first < PANEL ? SQUARES - first : PANEL;
        transpose(q + first * stride, stride, queries, size, panel, PANEL);
        if (epsilon) inverse_norms<PANEL>(panel, size, PANEL, *epsilon, each_query);
        for (int64_t c = 0; c < size; ++c)
            for (int lane = 0; lane < PANEL; lane += LANES) {
                const Floats x = Floats::load(panel + c * PANEL + lane) * Floats::all(weights[c]);
                (epsilon ? x * Floats::load(each_query + lane) : x).store(panel + c * PANEL + lane);
            }
        multiply<Real, PANEL_BLOCKS>(k, SQUARES, stride, depth, panel, scores);
        for (int lane = 0; lane < PANEL; lane += BLOCK)
            exponentiate(scores + lane, epsilon ? key_norms : nullptr,
                         bias ? bias + head * SQUARES * QUERIES + first + lane : nullptr,
                         each_query + lane);
        multiply<Real, PANEL_BLOCKS>(values, int(size), QUERIES, KEYS, scores, mixed);

        if (layer.gated) transpose(g + first * stride, stride, queries, size, panel, PANEL);
        for (int64_t at = 0; at < size * PANEL; at += PANEL) {
            constexpr int ROWS = PANEL_BLOCKS;
            Patch<ROWS> x, below;
            EVERY x.v[i] =
                Floats::load(mixed + at + i * LANES) * Floats::load(each_query + i * LANES);
            if (layer.gated) {
                EVERY below.v[i] = Floats::load(panel + at + i * LANES) * Floats::all(-LOG2_E);
                exp2_plus(below, 1);
                EVERY x.v[i] = x.v[i] / below.v[i];
            }
            EVERY x.v[i].store(mixed + at + i * LANES);
        }
        transpose(mixed, PANEL, size, queries, out + first * layer.outputs, layer.outputs);
    }
}

void attend(const Job& job, const Layer& layer) {
    float* out = job.tensor<float>(job.scratch);
    std::memset(out, 0, SQUARES * layer.outputs * sizeof(float));  // for the padded channels
    for (int p = 0; p < job.count; ++p) {
        const float* source = job.tensor<float>(layer.source) + p * SQUARES * layer.inputs;
        for (int64_t head = 0; head < layer.heads; ++head)
            attend_head(job, layer, head, source + head * layer.head_channels,
                        out + head * layer.head_channels, out + SQUARES * layer.outputs);
        for (int64_t channel = 0; channel < layer.outputs; channel += BLOCK)
            finish(job, layer, p, channel, out + channel, layer.outputs);
    }
}
