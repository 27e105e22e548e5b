// Uses the twin's tiles in the way that its argument names, for test_tiles.py.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "twin_tiles.h"

int main(int, char** arguments) {
    const std::string way = arguments[1];
    // One row of 8 inputs, and 2 outputs.
    TileShapes shapes = {1, 0, {}, {8, 8, 8}, {1, 1, 2}};
    const int8_t inputs[] = {1, 2, 3, 4, -1, -2, -3, -128};
    const int8_t weights[2][2][4] = {{{1, 0, 0, 0}, {0, 0, 0, -1}},
                                     {{0, 10, 0, 0}, {0, 0, 0, -128}}};
    int32_t sums[] = {100, INT32_MAX};

    if (way == "palette") shapes.palette = 2;
    if (way == "reserved") shapes.reserved[13] = 1;
    if (way == "ninth") shapes.rows[8] = 1, shapes.row_bytes[8] = 4;
    if (way == "tall") shapes.rows[3] = 17, shapes.row_bytes[3] = 4;
    if (way == "wide") shapes.rows[3] = 1, shapes.row_bytes[3] = 68;
    if (way == "half") shapes.rows[3] = 1;
    if (way == "ragged") shapes.row_bytes[0] = 6;
    if (way == "start") shapes.start_row = 1;
    if (way == "depth") shapes.rows[2] = 1;
    if (way == "outputs") shapes.row_bytes[0] = 4;
    if (way == "rows") shapes.rows[1] = 2;
    if (way == "thread") std::thread([&] { configure_tiles(shapes); }).join();
    else if (way != "unconfigured") configure_tiles(shapes);
    if (way == "released") release_tiles();
    if (way == "unused") load_tile<3>(inputs, 0);
    load_tile<0>(sums, 0);
    stream_tile<1>(inputs, 0);
    load_tile<2>(weights, sizeof weights[0]);
    add_tile_product<0, 1, 2>();
    store_tile<0>(sums, 0);
    std::printf("%d %d\n", sums[0], sums[1]);
}
