// The transpose of winograd.h's A, for three neighbours.
template <class V, class T> KERNEL void widen(V a, V b, V c, T* out, int64_t stride) {
    const V outer = a + c, twice = c + c + b;
    a.store(out);
    (outer + b).store(out + stride);
    (b - outer).store(out + 2 * stride);
    (a + twice + twice).store(out + 3 * stride);
    c.store(out + 4 * stride);
}
