// What every layer does last, to one block of one position while it is in the nearest cache:
// scale, bias, gate, skip, activation and requantising. Nothing here is a fused multiply-add, so
// every CPU rounds alike and gets the same levels.

constexpr int LANES = Floats::lanes, PARTS = BLOCK / LANES;

// A block of channels in each of ROWS rows. Swish is one long chain of dependent steps, so taking
// each step for several vectors in turn is what keeps the processor busy.
template <int ROWS> struct Patch {
    Floats v[PARTS * ROWS];
};
#define EVERY for (int i = 0; i < PARTS * ROWS; ++i)

// 1 + 2^x, to 3 parts in a million.
template <int ROWS> KERNEL void one_plus_exp2(Patch<ROWS>& x) {
    // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    const Floats rounder = Floats::all(12582912.f + 127.f);
    Patch<ROWS> whole, power;
    EVERY x.v[i] = smaller(Floats::all(120.f), larger(Floats::all(-120.f), x.v[i]));
    EVERY whole.v[i] = x.v[i] + rounder;
    EVERY x.v[i] = x.v[i] - (whole.v[i] - rounder);
    EVERY power.v[i] = Floats::all(9.5701019e-3f) * x.v[i] + Floats::all(5.5917860e-2f);
    EVERY power.v[i] = power.v[i] * x.v[i] + Floats::all(2.4024745e-1f);
    EVERY power.v[i] = power.v[i] * x.v[i] + Floats::all(6.9312181e-1f);
    EVERY power.v[i] = power.v[i] * x.v[i] + Floats::all(9.9999926e-1f);
    EVERY x.v[i] = power.v[i] * as_exponent(bits_of(whole.v[i])) + Floats::all(1.f);
}

template <class T> KERNEL T* tensor_or_null(const Job& job, int64_t offset, int64_t first) {
    return offset == NONE ? nullptr : job.tensor<T>(offset) + first;
}

template <int ROWS, int ACTIVATION, class T>
void finish_rows(const Job& job, const Layer& layer, int position, int64_t channel, const T* values,
                 int64_t stride) {
    const int64_t width = layer.outputs, end = layer.rows * width, first = position * end + channel;
    Floats scale[PARTS], bias[PARTS], slope[PARTS], skip_step[PARTS], steps_in_one[PARTS];
    for (int part = 0; part < PARTS; ++part) {
        const int64_t c = channel + LANES * part, own = position * width + c;
        scale[part] = Floats::load(job.constant<float>(layer.scale) + c);
        bias[part] = Floats::load(job.constant<float>(layer.bias) + c);
        slope[part] =
            Floats::load(job.constant<float>(layer.slope) + c) * Floats::all(-1.44269504f);
        skip_step[part] = Floats::load(job.constant<float>(layer.skip_step) + c);
        steps_in_one[part] = Floats::load(job.constant<float>(layer.out_steps_in_one) + c);
        if (const float* gate = tensor_or_null<float>(job, layer.gate, own)) {
            scale[part] = scale[part] * Floats::load(gate);
            bias[part] = bias[part] * Floats::load(gate);
        }
        if (const float* shift = tensor_or_null<float>(job, layer.shift, own))
            bias[part] = bias[part] + Floats::load(shift);
    }
    const float* skip = tensor_or_null<float>(job, layer.skip, first);
    const int16_t* skip_levels = tensor_or_null<int16_t>(job, layer.skip_levels, first);
    float* out = tensor_or_null<float>(job, layer.out, first);
    int16_t* out_levels = tensor_or_null<int16_t>(job, layer.out_levels, first);
    const int16_t least_level = int16_t(layer.least_level);

    for (int64_t at = 0; at != end; at += ROWS * width, values += ROWS * stride) {
        int64_t place[PARTS * ROWS];
        Patch<ROWS> x, below;
        EVERY place[i] = at + i / PARTS * width + i % PARTS * LANES;
        EVERY x.v[i] = load_floats(values + i / PARTS * stride + i % PARTS * LANES);
        EVERY x.v[i] = x.v[i] * scale[i % PARTS] + bias[i % PARTS];
        if (skip) EVERY x.v[i] = x.v[i] + load_floats(skip + place[i]);
        if (skip_levels)
            EVERY x.v[i] = x.v[i] + load_floats(skip_levels + place[i]) * skip_step[i % PARTS];
        if (ACTIVATION == RELU) EVERY x.v[i] = larger(Floats::all(0.f), x.v[i]);
        if (ACTIVATION == SWISH || ACTIVATION == SIGMOID) {
            EVERY below.v[i] = x.v[i] * slope[i % PARTS];
            one_plus_exp2(below);
            EVERY x.v[i] = (ACTIVATION == SWISH ? x.v[i] : Floats::all(1.f)) / below.v[i];
        }
        if (out) EVERY x.v[i].store(out + place[i]);
        if (out_levels) {
            EVERY x.v[i] = x.v[i] * steps_in_one[i % PARTS];
            for (int i = 0; i < PARTS * ROWS; i += PARTS)
                store_levels(out_levels + place[i], x.v + i, least_level);
        }
    }
}

template <int ACTIVATION, class T>
void finish_as(const Job& job, const Layer& layer, int position, int64_t channel, const T* values,
               int64_t stride) {
    if (layer.rows == 1) finish_rows<1, ACTIVATION>(job, layer, position, channel, values, stride);
    else finish_rows<PARTS == 1 ? 9 : 3, ACTIVATION>(job, layer, position, channel, values, stride);
}

// `values` has a block of channels for each row, `stride` apart.
template <class T>
void finish(const Job& job, const Layer& layer, int position, int64_t channel, const T* values,
            int64_t stride = BLOCK) {
    switch (layer.activation) {
        case LINEAR: return finish_as<LINEAR>(job, layer, position, channel, values, stride);
        case RELU: return finish_as<RELU>(job, layer, position, channel, values, stride);
        case SWISH: return finish_as<SWISH>(job, layer, position, channel, values, stride);
        case SIGMOID: return finish_as<SIGMOID>(job, layer, position, channel, values, stride);
    }
    T* out = job.tensor<T>(layer.out) + position * layer.rows * layer.outputs + channel;
    for (int row = 0; row < layer.rows; ++row)
        std::memcpy(out + row * layer.outputs, values + row * stride, BLOCK * sizeof(T));
}
