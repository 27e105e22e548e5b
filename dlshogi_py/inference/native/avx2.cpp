// The kernels for x86 with AVX2 and FMA. Only this file's own functions are compiled for them.
#include <cstring>

#include "bits.h"
#include "layer.h"

#if !NATIVE_X86_64
void native::run_avx2(const Job& job) { run_portable(job); }
#else
#define TARGET "avx2,fma"
#include "target_begin.h"

namespace native {
namespace {

#include "avx2_vectors.h"
#include "matmul.h"
#include "network.h"

}  // namespace

void run_avx2(const Job& job) { run_layers(job); }

}  // namespace native

#include "target_end.h"
#endif
