"""The way into passes.h. Boards are [n, 81, channels]; the caller has checked for AVX2."""

from libc.stdint cimport int64_t, uintptr_t
from libcpp.vector cimport vector

from dlshogi_py.inference.native.kernels import CAPABILITIES


cdef extern from "passes.h" namespace "passes" nogil:
    cdef struct Sizes:
        int64_t count
        int64_t inputs
        int64_t outputs

    cdef struct Affine:
        const float* y
        const float* scale
        const float* shift
        const float* skip
        bint swish

    cdef struct Products:
        void (*convolve)(const float*, const float*, Sizes, float*, float*) noexcept nogil
        void (*add_weight_gradient)(
            const float*, const float*, Sizes, float*, float*
        ) noexcept nogil

    const Products fp32, bf16, int16_avx2, int16_avx512, int16_avx512_vnni

    int64_t scratch_floats(Sizes)
    void c_spread_weights "passes::spread_weights"(const float*, Sizes, bint, float*)
    void c_gather_weights "passes::gather_weights"(const float*, Sizes, float*)
    void c_add_moments "passes::add_moments"(const float*, int64_t, int64_t, double*)
    void c_deactivate "passes::deactivate"(Affine, const float*, int64_t, int64_t, float*, double*)
    void c_activate "passes::activate"(Affine, int64_t, int64_t, float*)
    void c_mix "passes::mix"(const float*, const float*, const float*, int64_t, int64_t, float*)


cdef const Products* products_of(str name) noexcept:
    """NULL if this processor or this build lacks them."""
    cdef const Products* found = NULL
    if name == "fp32" and "avx2" in CAPABILITIES:
        found = &fp32
    elif name == "bf16" and "avx512_bf16" in CAPABILITIES:
        found = &bf16
    elif name == "int16_avx2" and "avx2" in CAPABILITIES:
        found = &int16_avx2
    elif name == "int16_avx512" and "avx512" in CAPABILITIES:
        found = &int16_avx512
    elif name == "int16_avx512_vnni" and "avx512_vnni" in CAPABILITIES:
        found = &int16_avx512_vnni
    return found if found != NULL and found.convolve != NULL else NULL


def suits(str products, int64_t channels):
    return products_of(products) != NULL and channels % (16 if products == "fp32" else 32) == 0


cdef void check(bint sound) except *:
    if not sound:
        raise ValueError("the shapes do not suit the kernels")


cdef Sizes sizes_of(const float[:, :, ::1] x, const float[:, :, ::1] y) except *:
    check(len(x) == len(y) > 0 and x.shape[1] == y.shape[1] == 81)
    check(x.shape[2] % 16 == y.shape[2] % 16 == 0 and x.shape[2] * y.shape[2] > 0)
    return Sizes(len(x), x.shape[2], y.shape[2])


cdef void check_alike(const float[:, :, ::1] x, const float[:, :, ::1] y) except *:
    check(sizes_of(x, y).inputs == y.shape[2])


cdef float* aligned(vector[float]& room, Sizes sizes, str products) except NULL:
    check(suits(products, sizes.inputs) and suits(products, sizes.outputs))
    room.reserve(scratch_floats(sizes) + 16)
    return <float*>((<uintptr_t>room.data() + 63) & ~<uintptr_t>63)


cdef Affine affine_of(
    const float[:, :, ::1] y, const float[:, ::1] terms, const float[:, :, ::1] skip, bint swish
) except *:
    check(len(terms) == 2 and terms.shape[1] == y.shape[2])
    cdef Affine affine
    affine.y, affine.scale, affine.shift = &y[0, 0, 0], &terms[0, 0], &terms[1, 0]
    affine.swish = swish
    affine.skip = NULL
    if skip is not None:
        check_alike(y, skip)
        affine.skip = &skip[0, 0, 0]
    return affine


def spread_weights(const float[:, :, ::1] taps, bint reverse, float[::1] points):
    cdef Sizes sizes = Sizes(0, taps.shape[1 - reverse], taps.shape[reverse])
    check(taps.shape[2] == 9 and len(points) == 25 * sizes.inputs * sizes.outputs > 0)
    check(sizes.outputs % 16 == 0)
    c_spread_weights(&taps[0, 0, 0], sizes, reverse, &points[0])


def gather_weights(const float[::1] points, float[:, :, ::1] taps):
    cdef Sizes sizes = Sizes(0, taps.shape[1], len(taps))
    check(taps.shape[2] == 9 and len(points) == 25 * sizes.inputs * sizes.outputs > 0)
    check(sizes.outputs % 16 == 0)
    c_gather_weights(&points[0], sizes, &taps[0, 0, 0])


def convolve(const float[:, :, ::1] x, const float[::1] points, float[:, :, ::1] y, str products):
    cdef Sizes sizes = sizes_of(x, y)
    cdef vector[float] room
    cdef float* scratch = aligned(room, sizes, products)
    cdef const Products* chosen = products_of(products)
    check(len(points) == 25 * sizes.inputs * sizes.outputs)
    with nogil:
        chosen.convolve(&x[0, 0, 0], &points[0], sizes, scratch, &y[0, 0, 0])


def add_weight_gradient(
    const float[:, :, ::1] x, const float[:, :, ::1] dy, float[::1] points, str products
):
    cdef Sizes sizes = sizes_of(x, dy)
    cdef vector[float] room
    cdef float* scratch = aligned(room, sizes, products)
    cdef const Products* chosen = products_of(products)
    check(len(points) == 25 * sizes.inputs * sizes.outputs)
    with nogil:
        chosen.add_weight_gradient(&x[0, 0, 0], &dy[0, 0, 0], sizes, scratch, &points[0])


def add_moments(const float[:, :, ::1] y, double[:, ::1] sums):
    check(len(sums) == 2 and sums.shape[1] == sizes_of(y, y).inputs)
    with nogil:
        c_add_moments(&y[0, 0, 0], y.shape[0], y.shape[2], &sums[0, 0])


def activate(const float[:, :, ::1] y, terms, skip, bint swish, float[:, :, ::1] out):
    cdef Affine affine = affine_of(y, terms, skip, swish)
    check_alike(y, out)
    with nogil:
        c_activate(affine, y.shape[0], y.shape[2], &out[0, 0, 0])


def deactivate(
    const float[:, :, ::1] y,
    terms,
    skip,
    bint swish,
    const float[:, :, ::1] dout,
    float[:, :, ::1] dz,
    double[:, ::1] sums,
):
    cdef Affine affine = affine_of(y, terms, skip, swish)
    check_alike(y, dout)
    check_alike(y, dz)
    check(len(sums) == 2 and sums.shape[1] == y.shape[2])
    with nogil:
        c_deactivate(affine, &dout[0, 0, 0], y.shape[0], y.shape[2], &dz[0, 0, 0], &sums[0, 0])


def mix(
    const float[:, :, ::1] dz,
    const float[:, :, ::1] y,
    const float[:, ::1] factors,
    float[:, :, ::1] dy,
):
    check_alike(y, dz)
    check_alike(y, dy)
    check(len(factors) == 3 and factors.shape[1] == y.shape[2])
    with nogil:
        c_mix(&dz[0, 0, 0], &y[0, 0, 0], &factors[0, 0], y.shape[0], y.shape[2], &dy[0, 0, 0])
