// int16.h for x86 with AVX2.
#include <algorithm>
#include <cstring>
#include <type_traits>

#include "layer.h"
#include "passes.h"

#if NATIVE_X86_64
#define TARGET "avx2,fma"
#include "target_begin.h"

namespace passes {
namespace {

using namespace native;

#include "avx2_vectors.h"
#include "avx2_words.h"
#include "int16.h"

}  // namespace

const Products int16_avx2{convolve_words, add_weight_gradient_words};

}  // namespace passes

#include "target_end.h"
#else
const passes::Products passes::int16_avx2{};
#endif
