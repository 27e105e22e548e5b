// The operations of amx_tiles.h in plain C++, after Intel's manual. Where the processor would
// fault, this ends the process too.
#include "tile_shapes.h"

struct TileUnit {
    TileShapes shapes;  // all zeros until it is configured
    int8_t tiles[TILE_REGISTERS][TILE_ROWS][ROW_BYTES];
};
thread_local TileUnit tile_unit;  // each thread has its own, as it has registers

inline void fault_unless(bool allowed, const char* fault) {
    if (allowed) return;
    std::fprintf(stderr, "AMX would fault: %s\n", fault);
    std::abort();
}

inline void release_tiles() { tile_unit = {}; }

inline void configure_tiles(const TileShapes& shapes) {
    release_tiles();
    if (shapes.palette == 0) return;
    fault_unless(shapes.palette == 1, "an unknown palette");
    for (const uint8_t byte : shapes.reserved) fault_unless(!byte, "a reserved byte is set");
    for (int tile = 0; tile < 16; ++tile) {
        const int rows = shapes.rows[tile], bytes = shapes.row_bytes[tile];
        fault_unless(tile < TILE_REGISTERS || !(rows || bytes), "a reserved byte is set");
        fault_unless(rows <= TILE_ROWS && bytes <= ROW_BYTES, "a tile is too large");
        fault_unless(!rows == !bytes, "a tile is half empty");
    }
    tile_unit.shapes = shapes;
}

struct TileInUse {
    int rows, bytes;
    int8_t (*row)[ROW_BYTES];

    explicit TileInUse(int tile) {
        fault_unless(tile_unit.shapes.palette, "this thread has not configured the tiles");
        fault_unless(0 <= tile && tile < TILE_REGISTERS && tile_unit.shapes.rows[tile],
                     "no such tile");
        rows = tile_unit.shapes.rows[tile], bytes = tile_unit.shapes.row_bytes[tile];
        row = tile_unit.tiles[tile];
        fault_unless(bytes % 4 == 0, "a row is no multiple of four bytes");
    }
    // A load or store goes on from the row at which it was interrupted.
    int take_start_row() const {
        const int start = tile_unit.shapes.start_row;
        fault_unless(start < rows, "the start is past the last row");
        tile_unit.shapes.start_row = 0;
        return start;
    }
};

template <int TILE> void load_tile(const void* from, int64_t stride) {
    const TileInUse tile(TILE);
    for (int r = tile.take_start_row(); r < tile.rows; ++r)
        std::memcpy(tile.row[r], static_cast<const char*>(from) + r * stride, tile.bytes);
}

// With a hint that the rows need not stay in the nearest cache.
template <int TILE> void stream_tile(const void* from, int64_t stride) {
    load_tile<TILE>(from, stride);
}

template <int TILE> void store_tile(void* to, int64_t stride) {
    const TileInUse tile(TILE);
    for (int r = tile.take_start_row(); r < tile.rows; ++r)
        std::memcpy(static_cast<char*>(to) + r * stride, tile.row[r], tile.bytes);
}

// sums [rows][outputs] += inputs [rows][depth] x weights [depth / 4][outputs][4]. The bytes of both
// are signed, and the 32-bit sums wrap.
#if defined(__SANITIZE_ADDRESS__) && defined(__GNUC__) && !defined(__clang__)
// It touches only the tiles, and with checks and no vectors the tests would take many minutes.
__attribute__((no_sanitize("address", "bounds"), optimize("O3")))
#endif
inline void add_tile_product(TileInUse sums, TileInUse inputs, TileInUse weights) {
    fault_unless(sums.row != inputs.row && sums.row != weights.row && inputs.row != weights.row,
                 "a product names a tile twice");
    fault_unless(sums.rows == inputs.rows && sums.bytes == weights.bytes &&
                     inputs.bytes == 4 * weights.rows,
                 "a product's shapes do not match");
    // What lies outside a tile's shape is zero. As words, compilers vectorise the long loop.
    int16_t by_output[ROW_BYTES / 4][ROW_BYTES], row[ROW_BYTES];
    for (int n = 0; n < ROW_BYTES / 4; ++n)
        for (int k = 0; k < ROW_BYTES; ++k) by_output[n][k] = weights.row[k / 4][4 * n + k % 4];
    for (int m = 0; m < sums.rows; ++m) {
        uint32_t totals[ROW_BYTES / 4];
        std::memcpy(totals, sums.row[m], ROW_BYTES);
        for (int k = 0; k < ROW_BYTES; ++k) row[k] = inputs.row[m][k];
        for (int n = 0; n < ROW_BYTES / 4; ++n) {
            int32_t sum = 0;
            for (int k = 0; k < ROW_BYTES; ++k) sum += row[k] * by_output[n][k];
            totals[n] += uint32_t(sum);
        }
        std::memcpy(sums.row[m], totals, ROW_BYTES);
    }
    tile_unit.shapes.start_row = 0;
}
template <int SUMS, int INPUTS, int WEIGHTS> void add_tile_product() {
    add_tile_product(TileInUse(SUMS), TileInUse(INPUTS), TileInUse(WEIGHTS));
}
