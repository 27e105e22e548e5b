// The kernels for x86 with AVX2 and FMA. Its own product of bytes saturates, so all is in words.
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

#if NATIVE_X86_64
#define TARGET "avx2,fma"
#include "target_begin.h"

namespace native {
namespace {

#include "avx2_vectors.h"

using Direct = Words;

#include "avx2_words.h"
#include "matmul.h"
#include "network.h"

}  // namespace

const RunLayers avx2 = run_layers;

}  // namespace native

#include "target_end.h"
#else
const native::RunLayers native::avx2 = nullptr;
#endif
