// Runs a list of layers. Each .cpp file includes it after its own vector types and `multiply`, and
// after naming the arithmetic of its direct INT8 product `Direct`.
constexpr int PANEL = PANEL_BLOCKS * BLOCK;  // the outputs that one product gives

#include "exponential.h"
#include "finish.h"
#include "transpose.h"
#include "winograd.h"
// These use the four above, and neighbours.h uses dense.h.
#include "attention.h"
#include "convolution.h"
#include "dense.h"
#include "flattened.h"
#include "neighbours.h"
#include "stem.h"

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
    const float* bias = job.constant<float>(layer.bias);
    for (int p = 0; p < job.count; ++p, out += rows * outputs) {
        transpose(job.tensor<float>(layer.source) + p * rows * inputs, inputs, rows, outputs, out,
                  rows);
        for (int64_t i = 0; i < rows * outputs; ++i) out[i] += bias[i];
    }
}

// Templates, so that a build leaves out what it has no product for. layout.py never asks for that.
template <class Math> void with_words(const Job& job, const Layer& layer) {
    if constexpr (HAS_WORDS)
        (layer.kind == DENSE ? dense_in_words<Math> : convolve<Math>)(job, layer);
}
template <class Math> void with_bytes(const Job& job, const Layer& layer) {
    if constexpr (sizeof(typename Math::Input) == 1) convolve_bytes<Math>(job, layer);
}

void run_layers(const Job& job) {
    for (const Layer* layer = job.layers; layer != job.layers + job.layer_count; ++layer)
        switch (layer->kind) {
            case HANDS: unpack_hands(job, *layer); break;
            case STEM_INT8: stem<WideShorts, int16_t>(job, *layer); break;
            case STEM_FLOAT: stem<Floats, float>(job, *layer); break;
            case CONV_INT8:
                (layer->direct ? with_bytes<Direct> : with_words<Words>)(job, *layer);
                break;
            case CONV_FLOAT: convolve<Real>(job, *layer); break;
            case DENSE_INT8: dense<Direct, int16_t>(job, *layer); break;
            case DENSE:
                if (!layer->word_inputs) dense<Real, float>(job, *layer);
                else with_words<Words>(job, *layer);
                break;
            case ATTENTION: attend(job, *layer); break;
            case COPY: copy<float>(job, *layer); break;
            case DEQUANTIZE: copy<int16_t>(job, *layer); break;
            case MEAN:
            case MAX: pool(job, *layer); break;
            case POLICY: emit(job, *layer, job.policy); break;
            case VALUE: emit(job, *layer, job.value); break;
        }
}
