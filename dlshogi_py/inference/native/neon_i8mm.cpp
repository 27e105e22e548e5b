// The kernels for Arm with the INT8 matrix instructions: Apple's M2 and later, Graviton 3.
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

#if defined(__clang__)
#define COMPILER_HAS_I8MM (__clang_major__ >= 16)
#else
#define COMPILER_HAS_I8MM (__GNUC__ >= 10)
#endif

#if NATIVE_ARM64 && COMPILER_HAS_I8MM
#if defined(__clang__)
#define TARGET "i8mm"
#else
#define TARGET "arch=armv8.2-a+i8mm"
#endif
#include "target_begin.h"

namespace native {
namespace {

#include "neon_vectors.h"
#include "i8mm_matmul.h"
#include "neon_matmul.h"
#include "network.h"

}  // namespace

const RunLayers neon_i8mm = run_layers;

}  // namespace native

#include "target_end.h"
#else
const native::RunLayers native::neon_i8mm = nullptr;
#endif
