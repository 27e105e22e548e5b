// Runs a list of layers. Each .cpp file includes it after its own vector types and `multiply`.
using Integer = Arithmetic<int16_t, Shorts, uint32_t, Sums>;
using Real = Arithmetic<float, Floats, float, Floats>;

#include "finish.h"
#include "stem.h"
#include "winograd.h"

// Each plane of the hands is one number, so they are a vector and not 81 rows alike.
void unpack_hands(const Job& job, const Layer& layer) {
    alignas(CACHE_LINE) float bits[BLOCK];
    for (int p = 0; p < job.count; ++p)
        for (int64_t channel = 0; channel < layer.outputs; channel += BLOCK) {
            const uint8_t* bytes = job.packed + p * PACKED_BYTES + 8 * SQUARES + channel / 8;
            for (int i = 0; i < BLOCK; ++i) bits[i] = float(bytes[i / 8] >> i % 8 & 1);
            finish(job, layer, p, channel, bits);
        }
}

void dense(const Job& job, const Layer& layer) {
    float* products = job.tensor<float>(job.scratch);
    for (int64_t channel = 0; channel < layer.outputs; channel += BLOCK) {
        multiply<Real>(job.tensor<float>(layer.source), int(job.count * layer.rows), layer.inputs,
                       job.constant<float>(layer.weights) + channel * layer.inputs, products);
        for (int p = 0; p < job.count; ++p)
            finish(job, layer, p, channel, products + p * layer.rows * BLOCK);
    }
}

template <class T> void copy(const Job& job, const Layer& layer) {
    for (int p = 0; p < job.count; ++p)
        for (int64_t channel = 0; channel < layer.outputs; channel += BLOCK) {
            const T* source = job.tensor<T>(layer.source) + p * layer.rows * layer.inputs;
            finish(job, layer, p, channel, source + channel, layer.inputs);
        }
}

// The mean's division is in the layer's scale.
void pool(const Job& job, const Layer& layer) {
    alignas(CACHE_LINE) float pooled[BLOCK];
    for (int p = 0; p < job.count; ++p)
        for (int64_t channel = 0; channel < layer.outputs; channel += BLOCK) {
            for (int c = 0; c < BLOCK; c += Floats::lanes) {
                const float* in = job.tensor<float>(layer.source) + p * SQUARES * layer.inputs;
                Floats total = Floats::load(in + channel + c);
                for (int square = 1; square < SQUARES; ++square) {
                    const Floats next = Floats::load(in + square * layer.inputs + channel + c);
                    total = layer.kind == MEAN ? total + next : larger(total, next);
                }
                total.store(pooled + c);
            }
            finish(job, layer, p, channel, pooled);
        }
}

// Back to channels first, without the padding, and with a bias for each number.
void emit(const Job& job, const Layer& layer, float* out) {
    const int64_t rows = layer.rows, inputs = layer.inputs, outputs = layer.outputs;
    for (int p = 0; p < job.count; ++p) {
        const float* in = job.tensor<float>(layer.source) + p * rows * inputs;
        const float* bias = job.constant<float>(layer.bias);
        for (int64_t channel = 0; channel < outputs; ++channel)
            for (int64_t row = 0; row < rows; ++row) *out++ = in[row * inputs + channel] + *bias++;
    }
}

void run_layers(const Job& job) {
    for (const Layer* layer = job.layers; layer != job.layers + job.layer_count; ++layer)
        switch (layer->kind) {
            case HANDS: unpack_hands(job, *layer); break;
            case STEM_INT8: stem<Shorts, int16_t>(job, *layer); break;
            case STEM_FLOAT: stem<Floats, float>(job, *layer); break;
            case CONV_INT8: convolve<Integer>(job, *layer); break;
            case CONV_FLOAT: convolve<Real>(job, *layer); break;
            case DENSE: dense(job, *layer); break;
            case COPY: copy<float>(job, *layer); break;
            case DEQUANTIZE: copy<int16_t>(job, *layer); break;
            case MEAN:
            case MAX: pool(job, *layer); break;
            case POLICY: emit(job, *layer, job.policy); break;
            case VALUE: emit(job, *layer, job.value); break;
        }
}
