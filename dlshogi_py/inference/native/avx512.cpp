// The kernels for x86 with AVX-512 but no VNNI, as in Skylake-X.
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

#if NATIVE_X86_64
#define TARGET "avx2,fma,avx512f,avx512bw,avx512vl"
#include "target_begin.h"

namespace native {
namespace {

#include "avx512_vectors.h"

using Direct = Words;

#include "avx512_words.h"
#include "matmul.h"
#include "network.h"

}  // namespace

const RunLayers avx512 = run_layers;

}  // namespace native

#include "target_end.h"
#else
const native::RunLayers native::avx512 = nullptr;
#endif
