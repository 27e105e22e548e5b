// AMX has eight registers, the tiles, of up to 16 rows of 64 bytes. amx_tiles.h has the operations
// on them, and twin_tiles.h the same in plain C++.

constexpr int TILE_REGISTERS = 8, TILE_ROWS = 16, ROW_BYTES = 64;

// The operand of `ldtilecfg`.
struct alignas(64) TileShapes {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};
static_assert(sizeof(TileShapes) == 64);

constexpr TileShapes WHOLE_TILES = {
    1, 0, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
