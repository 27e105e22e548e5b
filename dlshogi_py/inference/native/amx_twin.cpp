// The layers of amx.cpp on the portable vectors and on tiles in plain C++, for tests on any CPU.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

namespace native {
namespace {

#include "portable_vectors.h"
#include "network.h"

inline void store_bytes(int8_t* to, const Floats* first, const Floats* second, int16_t zero_point) {
    int16_t levels[2 * BLOCK];
    store_levels(levels, first, int16_t(-128 - zero_point));
    store_levels(levels + BLOCK, second, int16_t(-128 - zero_point));
    EACH(2 * BLOCK) to[i] = int8_t(levels[i] + zero_point);
}
inline void store_as_bytes(int8_t* to, uint64_t bits) { EACH(64) to[i] = bits >> i & 1; }
inline void fetch_soon(const void*) {}

#include "twin_tiles.h"
#include "tile_product.h"

}  // namespace

const RunLayers amx_twin = run_layers_with_tiles;

}  // namespace native
