// The plain convolution whose sums winograd.h must equal. Only tests call it.
#pragma once
#include <cstdint>

// board [9][9][inputs], weights [outputs][inputs][3][3] -> sums [9][9][outputs].
inline void convolve_directly(const int16_t* board, const int16_t* weights, int inputs, int outputs,
                              int64_t* sums) {
    for (int square = 0; square < 81; ++square)
        for (int output = 0; output < outputs; ++output) {
            int64_t sum = 0;
            for (int tap = 0; tap < 9; ++tap) {
                const int file = square / 9 + tap / 3 - 1, rank = square % 9 + tap % 3 - 1;
                if (file < 0 || file > 8 || rank < 0 || rank > 8) continue;
                for (int input = 0; input < inputs; ++input)
                    sum += board[(9 * file + rank) * inputs + input] *
                           weights[(output * inputs + input) * 9 + tap];
            }
            sums[square * outputs + output] = sum;
        }
}
