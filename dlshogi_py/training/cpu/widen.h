// The transpose of winograd.h's A, for three neighbours.
template <class V, class T> KERNEL void widen(V a, V b, V c, T* out, int64_t stride) {
    const V outer = a + c, twice = c + c + b;
    a.store(out);
    (outer + b).store(out + stride);
    (b - outer).store(out + 2 * stride);
    (a + twice + twice).store(out + 3 * stride);
    c.store(out + 4 * stride);
}

// WIDTH channels of board [81][channels] -> out [25, `point` apart][9][WIDTH].
template <class V, int WIDTH, class T>
void widen_board(const T* board, int64_t channels, T* out, int64_t point) {
    alignas(CACHE_LINE) T half[5][3][V::lanes];
    for (int tile = 0; tile < TILES; ++tile)
        for (int c = 0; c < WIDTH; c += V::lanes) {
            const T* in = board + (27 * (tile / 3) + 3 * (tile % 3)) * channels + c;
            for (int rank = 0; rank < 3; ++rank, in += channels)
                widen(V::load(in), V::load(in + 9 * channels), V::load(in + 18 * channels),
                      half[0][rank], 3 * V::lanes);
            for (int i = 0; i < 5; ++i)
                widen(V::load(half[i][0]), V::load(half[i][1]), V::load(half[i][2]),
                      out + 5 * i * point + tile * WIDTH + c, point);
        }
}
