// Runs one INT8 trunk layer on four positions, for arm_instructions.py to count its instructions.
// No branch depends on the data, so zeros do as well as any. Arguments: kernels, channels, repeats.
#include <cstdlib>
#include <cstring>

#include "kernel_sets.h"

int main(int, char** arguments) {
    using namespace native;
    const int64_t channels = std::atoi(arguments[2]), part = 1 << 20;
    Layer layer;
    std::memset(&layer, 0xFF, sizeof layer);  // every offset is NONE
    layer.kind = CONV_INT8, layer.direct = std::strcmp(arguments[1], "portable") != 0;
    layer.rows = SQUARES, layer.inputs = layer.outputs = channels, layer.activation = SWISH;
    layer.weights = layer.first_sums = layer.scale = layer.bias = layer.slope = 0;
    layer.skip_step = layer.out_steps_in_one = 0;
    layer.source = 0, layer.skip = part, layer.out = 2 * part, layer.out_levels = 3 * part;
    const auto zeros = [&] { return static_cast<char*>(std::calloc(32, part)); };
    const Job job{&layer, 1, zeros(), zeros(), 4 * part, 4, nullptr, nullptr, nullptr};
    for (int index = 0; index < KERNEL_SETS; ++index)
        if (std::strcmp(arguments[1], kernel_set(index).name) == 0)
            for (int repeat = std::atoi(arguments[3]); repeat > 0; --repeat)
                kernel_set(index).run(job);
}
