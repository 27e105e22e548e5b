// What every layer does last, to one block of one position while it is in the nearest cache:
// scale, bias, gate, shifts, skip, activation and requantising. Every operation is one that IEEE
// 754 defines, with no estimated reciprocal, so every CPU rounds alike and gets the same levels.

template <class T> KERNEL T* tensor_or_null(const Job& job, int64_t offset, int64_t first) {
    return offset == NONE ? nullptr : job.tensor<T>(offset) + first;
}

// `slope` has a vector for each of a row's, times -log2(e).
template <int ACTIVATION, int ROWS, int IN_ROW>
KERNEL void activate(Patch<ROWS>& x, const Floats (&slope)[IN_ROW]) {
    if (ACTIVATION == RELU) EVERY x.v[i] = larger(Floats::all(0.f), x.v[i]);
    if (ACTIVATION == SWISH || ACTIVATION == SIGMOID) {
        Patch<ROWS> below;
        EVERY below.v[i] = x.v[i] * slope[i % IN_ROW];
        exp2_plus(below, 1);
        EVERY x.v[i] = (ACTIVATION == SWISH ? x.v[i] : Floats::all(1.f)) / below.v[i];
    }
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
        slope[part] = Floats::load(job.constant<float>(layer.slope) + c) * Floats::all(-LOG2_E);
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
    const int64_t first_line = position * 9 * width + channel;
    const float* file_shift = tensor_or_null<float>(job, layer.file_shift, first_line);
    const float* rank_shift = tensor_or_null<float>(job, layer.rank_shift, first_line);
    const float* embedding = job.constant_or_null<float>(layer.embedding);
    const float* factor = tensor_or_null<float>(job, layer.factor, first);
    float* out = tensor_or_null<float>(job, layer.out, first);
    int16_t* out_levels = tensor_or_null<int16_t>(job, layer.out_levels, first);
    const int16_t least_level = int16_t(layer.least_level);

    for (int row = 0; row != layer.rows; row += ROWS, values += ROWS * stride) {
        int64_t place[PARTS * ROWS];  // from the first of these rows
        const int64_t at = row * width;
        Patch<ROWS> x;
        EVERY place[i] = i / PARTS * width + i % PARTS * LANES;
        EVERY x.v[i] = load_floats(values + i / PARTS * stride + i % PARTS * LANES);
        EVERY x.v[i] = multiply_add(x.v[i], scale[i % PARTS], bias[i % PARTS]);
        if (file_shift)
            EVERY x.v[i] = x.v[i] + load_floats(file_shift + row / 9 * width + i % PARTS * LANES);
        if (rank_shift)
            EVERY x.v[i] = x.v[i] + load_floats(rank_shift + row % 9 * width + place[i]);
        if (embedding) EVERY x.v[i] = x.v[i] + load_floats(embedding + channel + at + place[i]);
        if (skip) EVERY x.v[i] = x.v[i] + load_floats(skip + at + place[i]);
        if (skip_levels)
            EVERY x.v[i] = multiply_add(load_floats(skip_levels + at + place[i]),
                                        skip_step[i % PARTS], x.v[i]);
        activate<ACTIVATION>(x, slope);
        if (factor) EVERY x.v[i] = x.v[i] * load_floats(factor + at + place[i]);
        if (out) EVERY x.v[i].store(out + at + place[i]);
        if (out_levels) {
            EVERY x.v[i] = x.v[i] * steps_in_one[i % PARTS];
            for (int i = 0; i < PARTS * ROWS; i += PARTS)
                store_levels(out_levels + at + place[i], x.v + i, least_level);
        }
    }
}

template <int ACTIVATION, class T>
void finish_as(const Job& job, const Layer& layer, int position, int64_t channel, const T* values,
               int64_t stride) {
    if (layer.rows == 1) finish_rows<1, ACTIVATION>(job, layer, position, channel, values, stride);
    else finish_rows<PATCH_ROWS, ACTIVATION>(job, layer, position, channel, values, stride);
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
