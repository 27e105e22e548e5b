// A 3x3 convolution by Winograd's F(3x3, 3x3), exact in integers.
//
// The board is nine tiles of 3x3 outputs, each seeing a 5x5 patch d. For a kernel g,
//
//     A [ sum over input channels of (G g G') * (B d B') ] A'  =  36 x the convolution,
//
// where * is element by element: 25 products in place of 81. The sum over channels is then 25
// independent matrix products, one for each of the 5x5 points. With nodes 0, 1, -1, 2 and infinity:
//
//     B = | 2 -1 -2  1  0 |     G = |  3  0  0 |     A = | 1  1 -1  1  0 |
//         | 0 -2 -1  1  0 |         | -3 -3 -3 |         | 0  1  1  2  0 |
//         | 0  2 -3  1  0 |         |  1 -1  1 |         | 0  1 -1  4  1 |
//         | 0 -1  0  1  0 |         |  1  2  4 |
//         | 0  2 -1 -2  1 |         |  0  0  6 |
//
// G is applied once, by weights.py. Both transforms fit int16: at most 36 x 255 for the levels and
// 81 x 128 for the weights. The 32-bit sums may wrap, which loses nothing modulo 2^32. Nine has an
// inverse there, so multiplying by it leaves four times the convolution, which fits up to 3,640
// channels of levels within 128, and half as many within 255.
// Floats take the same steps, with the 36 divided out of the weights.

constexpr int TILES = 9;
constexpr int POINTS = 25;

// B, for five neighbours.
template <class V, class T>
KERNEL void spread(V d0, V d1, V d2, V d3, V d4, T* out, int64_t stride) {
    const V odd = d3 - d1, outer = d0 - d2, upper = d3 - d2, lower = d1 - d2;
    (outer + outer + odd).store(out);
    (upper - d1 - d1).store(out + stride);
    (upper + lower + lower).store(out + 2 * stride);
    odd.store(out + 3 * stride);
    (d4 - d2 - odd - odd).store(out + 4 * stride);
}

// Nine squares in a line, with the board's edge as zeros, to the five points of three tiles.
template <class V, class In, class Out>
KERNEL void spread_line(const In* in, int64_t step, Out* out, int64_t tile, int64_t point) {
    V d[9];
    for (int i = 0; i < 9; ++i) d[i] = V::load(in + i * step);
    spread(V::all(0), d[0], d[1], d[2], d[3], out, point);
    spread(d[2], d[3], d[4], d[5], d[6], out + tile, point);
    spread(d[5], d[6], d[7], d[8], V::all(0), out + 2 * tile, point);
}

// board [81][channels] -> out [25, `point` apart][9][channels].
template <class V, class T>
void spread_board(const T* board, int64_t channels, T* out, int64_t point) {
    constexpr int N = V::lanes;
    alignas(CACHE_LINE) T half[3][5][9][N];
    for (int64_t c = 0; c < channels; c += N) {
        for (int rank = 0; rank < 9; ++rank)
            spread_line<V>(board + rank * channels + c, 9 * channels, &half[0][0][0][0] + rank * N,
                           45 * N, 9 * N);
        for (int tile = 0; tile < 3; ++tile)
            for (int i = 0; i < 5; ++i)
                spread_line<V>(&half[0][0][0][0] + (5 * tile + i) * 9 * N, N,
                               out + 5 * i * point + 3 * tile * channels + c, channels, point);
    }
}

// A, for five points.
template <class V> struct Three {
    V first, second, third;
    KERNEL Three(V m0, V m1, V m2, V m3, V m4) {
        const V difference = m1 - m2, twice = m3 + m3;
        first = m0 + difference + m3;
        second = m1 + m2 + twice;
        third = difference + m4 + (twice + twice);
    }
};

template <class V, class T> KERNEL Three<V> gather_line(const T* in, int64_t step) {
    return {V::load(in), V::load(in + step), V::load(in + 2 * step), V::load(in + 3 * step),
            V::load(in + 4 * step)};
}

KERNEL Floats over_36(Floats sums) { return sums; }
KERNEL Sums over_36(Sums sums) { return quarter(sums * Sums::all(0x38E38E39u)); }

template <class V, class T> KERNEL void store_three(Three<V> squares, T* out) {
    over_36(squares.first).store(out);
    over_36(squares.second).store(out + 9 * BLOCK);
    over_36(squares.third).store(out + 18 * BLOCK);
}

// One block of products [25, `point` apart][9][WIDTH] -> board [81][BLOCK].
template <class V, int WIDTH = BLOCK, class T>
void gather_board(const T* products, int64_t point, T* board) {
    for (int tile = 0; tile < TILES; ++tile)
        for (int c = 0; c < BLOCK; c += V::lanes) {
            const T* in = products + tile * WIDTH + c;
            T* out = board + (27 * (tile / 3) + 3 * (tile % 3)) * BLOCK + c;
            const Three<V> r0 = gather_line<V>(in, point),
                           r1 = gather_line<V>(in + 5 * point, point),
                           r2 = gather_line<V>(in + 10 * point, point),
                           r3 = gather_line<V>(in + 15 * point, point),
                           r4 = gather_line<V>(in + 20 * point, point);
            store_three(Three<V>(r0.first, r1.first, r2.first, r3.first, r4.first), out);
            store_three(Three<V>(r0.second, r1.second, r2.second, r3.second, r4.second),
                        out + BLOCK);
            store_three(Three<V>(r0.third, r1.third, r2.third, r3.third, r4.third),
                        out + 2 * BLOCK);
        }
}
