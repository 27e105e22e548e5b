// int16.h for x86 with AVX-512 and VNNI.
#include <algorithm>
#include <cstring>
#include <type_traits>

#include "layer.h"
#include "passes.h"

#if NATIVE_X86_64
#define TARGET "avx2,fma,avx512f,avx512bw,avx512vl,avx512vnni"
#include "target_begin.h"

namespace passes {
namespace {

using namespace native;

#include "avx512_vectors.h"
#include "avx512_vnni_words.h"
#include "int16.h"

}  // namespace

const Products int16_avx512_vnni{convolve_words, add_weight_gradient_words};

}  // namespace passes

#include "target_end.h"
#else
const passes::Products passes::int16_avx512_vnni{};
#endif
