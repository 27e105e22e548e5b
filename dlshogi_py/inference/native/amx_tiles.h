// The operations on AMX's tiles. twin_tiles.h spells out what each does. Strides are in bytes.
#include "tile_shapes.h"

#if defined(__GNUC__)
// GCC's own intrinsics take no template argument for a tile, and do not say what memory they read.
KERNEL void configure_tiles(const TileShapes& shapes) {
    asm volatile("ldtilecfg %0" : : "m"(shapes));
}
KERNEL void release_tiles() { asm volatile("tilerelease"); }
template <int TILE> KERNEL void load_tile(const void* from, int64_t stride) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(TILE), "r"(from), "r"(stride) : "memory");
}
template <int TILE> KERNEL void stream_tile(const void* from, int64_t stride) {
    asm volatile("tileloaddt1 (%1,%2,1), %%tmm%c0"
                 :
                 : "i"(TILE), "r"(from), "r"(stride)
                 : "memory");
}
template <int TILE> KERNEL void store_tile(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "i"(TILE), "r"(to), "r"(stride) : "memory");
}
template <int SUMS, int INPUTS, int WEIGHTS> KERNEL void add_tile_product() {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(SUMS), "i"(INPUTS), "i"(WEIGHTS));
}
#else
KERNEL void configure_tiles(const TileShapes& shapes) { _tile_loadconfig(&shapes); }
KERNEL void release_tiles() { _tile_release(); }
template <int TILE> KERNEL void load_tile(const void* from, int64_t stride) {
    _tile_loadd(TILE, from, int(stride));
}
template <int TILE> KERNEL void stream_tile(const void* from, int64_t stride) {
    _tile_stream_loadd(TILE, from, int(stride));
}
template <int TILE> KERNEL void store_tile(void* to, int64_t stride) {
    _tile_stored(TILE, to, int(stride));
}
template <int SUMS, int INPUTS, int WEIGHTS> KERNEL void add_tile_product() {
    _tile_dpbssd(SUMS, INPUTS, WEIGHTS);
}
#endif
