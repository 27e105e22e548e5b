// The kernels for any CPU.
#include <cmath>
#include <cstring>
#include <type_traits>

#include "bits.h"
#include "layer.h"

namespace native {
namespace {

#include "portable_vectors.h"
#include "network.h"

}  // namespace

const RunLayers portable = run_layers;

}  // namespace native
