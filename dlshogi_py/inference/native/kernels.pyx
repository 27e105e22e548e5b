"""The way into the C++ kernels. layout.py makes the programs, and answers for their offsets."""

from libc.stdint cimport int16_t, int64_t, uint8_t

from dlshogi_py.rules.features cimport LABEL_COUNT, PACKED_SIZE


cdef extern from "layer.h" namespace "native" nogil:
    cdef struct Layer:
        pass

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

    cdef enum:
        AVX2
        AVX512

    void run_portable(const Job&)
    void run_avx2(const Job&)
    void run_avx512(const Job&)


cdef extern from "processor.h" namespace "native" nogil:
    int best_kernels()


cdef extern from "plain_convolution.h" nogil:
    void convolve_directly(const int16_t*, const int16_t*, int, int, int64_t*)


BEST_KERNELS = best_kernels()


cdef class Runner:
    cdef const int64_t[:, ::1] layers
    cdef const uint8_t[::1] constants
    cdef uint8_t[::1] memory
    cdef const uint8_t[:, ::1] packed
    cdef float[:, ::1] policy
    cdef float[::1] value
    cdef int64_t scratch
    cdef int group
    cdef int kernels

    def __cinit__(self, program, memory, slot):
        self.layers, self.constants, self.memory = program.layers, program.constants, memory
        self.packed, self.policy, self.value = slot.packed, slot.policy, slot.value
        self.scratch, self.group, self.kernels = program.scratch, program.group, program.kernels
        if not (
            self.layers.shape[1] * sizeof(int64_t) == sizeof(Layer)
            and self.kernels <= best_kernels()
            and len(self.memory) >= program.memory_bytes
            and len(self.packed) == len(self.policy) == len(self.value)
            and self.packed.shape[1] == PACKED_SIZE and self.policy.shape[1] == LABEL_COUNT
        ):
            raise ValueError("the buffers do not match the program")

    def run(self, int count, int first_layer=0, int layer_count=1 << 30):
        cdef Job job
        cdef int start = 0
        if not (0 < count <= len(self.value) and 0 <= first_layer < len(self.layers)):
            raise ValueError("the batch or the layer is out of range")
        job.layers = <const Layer*>&self.layers[first_layer, 0]
        job.layer_count = min(layer_count, len(self.layers) - first_layer)
        job.constants = <const char*>&self.constants[0]
        job.memory, job.scratch = <char*>&self.memory[0], self.scratch
        with nogil:
            while start < count:
                job.count = min(self.group, count - start)
                job.packed = &self.packed[start, 0]
                job.policy, job.value = &self.policy[start, 0], &self.value[start]
                if self.kernels == AVX512:
                    run_avx512(job)
                elif self.kernels == AVX2:
                    run_avx2(job)
                else:
                    run_portable(job)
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
