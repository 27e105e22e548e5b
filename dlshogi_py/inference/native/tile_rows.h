// How a layer's inputs lie for the tiles: as INT8 values, [64 channels][line][position][64].
//
// A line is a row of the result. On a board it is 10 * file + rank, so that a line of zeros parts
// the files. A tap of a 3x3 layer is then one distance for every row, and any 16 rows in turn are a
// tile. A tile leaves out the taps that are off the board for all its rows. With 16 positions it is
// one square, and a position takes 39 products of tiles; with 8 it takes 44, and alone 54. So the
// small batches of a young tree fill the tiles too.

constexpr int ROWS_AT_ONCE = 4;            // that tile_finish.h takes
constexpr int PAIR_ROWS = 2 * TILE_ROWS;   // two tiles share each load of weights

struct Place {        // of a row
    uint16_t at;      // among the tiles' rows
    uint16_t index;   // in an ordinary tensor
    uint8_t position, row;
    uint8_t in_pair;  // among the rows of its pair of tiles
};

struct Tile {
    int at;    // its first row
    int taps;  // a bit for each that it needs; none, if its pair has no second tile
    int kind;  // its row of `first_sums`, as in neighbours.h
};

struct Pair {
    Tile tiles[2];
    int first_place, end_place;  // the last is repeated, up to a multiple of ROWS_AT_ONCE
};

struct TileRows {
    int rows, positions;
    int origin, plane_rows;  // the first and the last tile read into a margin
    int pair_count = 0;
    Pair pairs[(SQUARES + 1) / 2];
    Place places[(SQUARES + 1) / 2 * PAIR_ROWS + PAIR_ROWS];

    // At most TILE_ROWS positions. tiling.py mirrors the size.
    TileRows(int rows, int positions)
        : rows(rows),
          positions(positions),
          origin(TILE_ROWS + positions),
          plane_rows(2 * origin + (line(rows - 1) + 1) * positions) {
        int count = 0;
        Place next = place(0, 0);
        while (next.row < rows) {
            Pair& pair = pairs[pair_count++] = {{}, count, 0};
            for (int half = 0; half < 2 && next.row < rows; ++half) {
                const int at = next.at, first_row = next.row;
                for (; next.row < rows && next.at < at + TILE_ROWS; next = after(next)) {
                    next.in_pair = uint8_t(half * TILE_ROWS + next.at - at);
                    places[count++] = next;
                }
                pair.tiles[half] = tile(at, first_row, places[count - 1].row);
            }
            for (; count % ROWS_AT_ONCE; ++count) places[count] = places[count - 1];
            pair.end_place = count;
        }
        // For tile_finish.h to look ahead into.
        for (int i = 0; i < PAIR_ROWS; ++i) places[count + i] = places[i % count];
    }

    KERNEL int line(int row) const { return rows == SQUARES ? row + row / 9 : row; }
    KERNEL int at(int position, int row) const { return origin + line(row) * positions + position; }
    KERNEL int64_t offset(int64_t at, int64_t channel) const {
        return (channel / ROW_BYTES * plane_rows + at) * ROW_BYTES + channel % ROW_BYTES;
    }

    // Writes the INT8 value of zero around the files of a board.
    void surround(int8_t* bytes, int64_t channels, int zero) const {
        for (int64_t channel = 0; channel < channels; channel += ROW_BYTES)
            for (int file = 0; file <= 9; ++file) {
                const int first = file ? at(positions, 9 * file - 1) : 0;
                const int end = file < 9 ? at(0, 9 * file) : plane_rows;
                std::memset(bytes + offset(first, channel), zero, (end - first) * ROW_BYTES);
            }
    }

private:
    KERNEL Place place(int position, int row) const {
        return {uint16_t(at(position, row)), uint16_t(position * rows + row), uint8_t(position),
                uint8_t(row), 0};
    }
    KERNEL Place after(Place last) const {
        return last.position + 1 < positions ? place(last.position + 1, last.row)
                                             : place(0, last.row + 1);
    }
    static Tile tile(int at, int first_square, int last_square) {
        const auto kind = [](bool is_one, int line) {
            return is_one && line == 0 ? 0 : is_one && line == 8 ? 2 : 1;
        };
        const int files = kind(first_square / 9 == last_square / 9, first_square / 9);
        const int ranks = kind(first_square == last_square, first_square % 9);
        constexpr int OF_FILES[] = {0770, 0777, 0077}, OF_RANKS[] = {0666, 0777, 0333};
        return {at, OF_FILES[files] & OF_RANKS[ranks], 3 * files + ranks};
    }
};

// The INT8 value that a level of 0 is.
KERNEL int16_t zero_point(int64_t least_level) { return int16_t(-128 - least_level); }

// The stem's inputs, a byte for each bit.
void unpack_for_tiles(const Job& job, const TileRows& order, int8_t* bytes) {
    for (int square = 0; square < SQUARES; ++square)
        for (int p = 0; p < job.count; ++p) {
            uint64_t planes;
            std::memcpy(&planes, job.packed + p * PACKED_BYTES + 8 * square, sizeof planes);
            store_as_bytes(bytes + order.offset(order.at(p, square), 0), planes);
        }
}

KERNEL void put_block(const int16_t* __restrict levels, int16_t zero, int8_t* __restrict to) {
    for (int i = 0; i < BLOCK; ++i) to[i] = int8_t(levels[i] + zero);
}

// From an ordinary tensor. The `taps` source rows of a dense layer's row go side by side.
void gather_for_tiles(const Job& job, const Layer& layer, const TileRows& order, int64_t taps,
                      int8_t* bytes) {
    const int64_t inputs = layer.inputs;
    const int16_t zero = zero_point(layer.least_source_level);
    for (int p = 0; p < job.count; ++p)
        for (int row = 0; row < order.rows; ++row)
            for (int64_t tap = 0, at = order.at(p, row); tap < taps; ++tap) {
                const int64_t from = layer.by_rank ? 9 * tap + row : row * taps + tap;
                const int16_t* levels =
                    job.tensor<int16_t>(layer.source) + (p * order.rows * taps + from) * inputs;
                for (int64_t c = 0; c < inputs; c += BLOCK)
                    put_block(levels + c, zero, bytes + order.offset(at, tap * inputs + c));
            }
}
