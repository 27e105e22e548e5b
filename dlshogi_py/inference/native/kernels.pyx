"""The way into the C++ kernels. layout.py makes the programs, and answers for their offsets."""

from libc.stdint cimport int16_t, int64_t, uint8_t
from libcpp.vector cimport vector

from dlshogi_py.inference.direct cimport DirectRunner
from dlshogi_py.rules.features cimport LABEL_COUNT, PACKED_SIZE


cdef extern from "layer.h" namespace "native" nogil:
    cdef struct Layer:
        int64_t kind, activation, rows, inputs, outputs, tap_count, by_rank, direct, word_inputs
        int64_t on_tiles, source_in_tiles, out_in_tiles
        int64_t least_level, least_source_level, heads, head_channels, gated
        int64_t weights, embedding, first_sums, score_bias, epsilon
        int64_t scale, bias, slope, skip_step, out_steps_in_one
        int64_t source, gate, shift, file_shift, rank_shift, skip, skip_levels, factor
        int64_t out, out_levels

    cdef struct Job:
        const Layer* layers
        int layer_count
        const char* constants
        char* memory
        int64_t scratch
        int count
        const uint8_t* packed
        float* policy
        float* value

    ctypedef void (*RunLayers)(const Job&) noexcept


cdef extern from "kernel_sets.h" namespace "native" nogil:
    cdef struct Capabilities:
        bint avx2, avx_vnni, avx512, avx512_vnni, avx512_bf16, amx, zen5, dotprod, i8mm

    cdef struct KernelSet:
        const char* name
        RunLayers run

    const int KERNEL_SETS
    Capabilities capabilities()
    KernelSet kernel_set(int)
    bint ask_for_tiles()


cdef extern from "plain_convolution.h" nogil:
    void convolve_directly(const int16_t*, const int16_t*, int, int, int64_t*)


CAPABILITIES = frozenset(name for name, has in dict(capabilities()).items() if has)
_FITTING = {kernel_set(i).name.decode(): i for i in range(KERNEL_SETS) if kernel_set(i).run != NULL}


def can_run(name):
    return name in _FITTING and (name != "amx" or ask_for_tiles())


cdef Layer _layer(dict fields) except *:
    """Copies each field by its name, so the two languages need not agree on an order."""
    cdef Layer layer = fields
    if dict(layer) != fields or len(fields) * sizeof(int64_t) != sizeof(Layer):
        raise ValueError("these are not the fields of `Layer` in layer.h")
    return layer


cdef class Runner(DirectRunner):
    cdef vector[Layer] layers
    cdef const uint8_t[::1] constants
    cdef uint8_t[::1] memory
    cdef const uint8_t[:, ::1] packed
    cdef float[:, ::1] policy
    cdef float[::1] value
    cdef int64_t scratch
    cdef int group
    cdef RunLayers run_layers

    def __cinit__(self, program, memory, slot):
        self.constants, self.memory = program.constants, memory
        self.packed, self.policy, self.value = slot.packed, slot.policy, slot.value
        self.scratch, self.group = program.scratch, program.group
        for fields in program.layers:
            self.layers.push_back(_layer(fields))
        if not can_run(program.kernels.name):
            raise ValueError(f"this processor cannot run the {program.kernels.name} kernels")
        self.run_layers = kernel_set(_FITTING[program.kernels.name]).run
        if not (
            len(self.memory) >= program.memory_bytes
            and len(self.packed) == len(self.policy) == len(self.value)
            and self.packed.shape[1] == PACKED_SIZE and self.policy.shape[1] == LABEL_COUNT
        ):
            raise ValueError("the buffers do not match the program")

    def run(self, int count, int first_layer=0, int layer_count=1 << 30):
        cdef int layers = self.layers.size()
        if not (0 < count <= len(self.value) and 0 <= first_layer < layers):
            raise ValueError("the batch or the layer is out of range")
        with nogil:
            self.run_part(count, first_layer, min(layer_count, layers - first_layer))

    cdef void evaluate(self, int count) noexcept nogil:
        self.run_part(count, 0, self.layers.size())

    cdef void run_part(self, int count, int first_layer, int layer_count) noexcept nogil:
        cdef Job job
        cdef int start = 0
        job.layers, job.layer_count = &self.layers[first_layer], layer_count
        job.constants = <const char*>&self.constants[0]
        job.memory, job.scratch = <char*>&self.memory[0], self.scratch
        while start < count:
            job.count = min(self.group, count - start)
            job.packed = &self.packed[start, 0]
            job.policy, job.value = &self.policy[start, 0], &self.value[start]
            self.run_layers(job)
            start += job.count


def direct_sums(
    const int16_t[:, ::1] board, const int16_t[:, :, :, ::1] weights, int64_t[:, ::1] sums
):
    if not (
        len(board) == len(sums) == 81 and weights.shape[2] == weights.shape[3] == 3
        and board.shape[1] == weights.shape[1] and sums.shape[1] == len(weights)
    ):
        raise ValueError("the shapes do not match")
    convolve_directly(&board[0, 0], &weights[0, 0, 0, 0], board.shape[1], len(weights), &sums[0, 0])
