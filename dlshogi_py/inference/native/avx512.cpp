// The kernels for x86 with AVX-512 and VNNI, where a block of channels is one vector. They give
// the same numbers as those for AVX2. Only this file's own functions are compiled for them.
#include <cstring>

#include "bits.h"
#include "layer.h"

#if !NATIVE_X86_64
void native::run_avx512(const Job& job) { run_portable(job); }
#else
#if defined(__GNUC__) && !defined(__clang__)
// GCC 12's own AVX-512 headers set these off.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#define TARGET "avx2,fma,avx512f,avx512bw,avx512vl,avx512vnni"
#include "target_begin.h"

namespace native {
namespace {

#include "avx512_vectors.h"
#include "matmul.h"
#include "network.h"

}  // namespace

void run_avx512(const Job& job) { run_layers(job); }

}  // namespace native

#include "target_end.h"
#endif
