// The builds of the kernels, and what each needs of the processor.
#pragma once
#include "processor.h"

namespace native {

struct KernelSet {
    const char* name;
    RunLayers run;  // null if it cannot run here
};
constexpr int KERNEL_SETS = 9;

bool ask_for_tiles();  // see tile_permission.cpp

inline KernelSet kernel_set(int index) {
    const Capabilities has = capabilities();
    const KernelSet sets[KERNEL_SETS] = {
        {"portable", portable},
        {"avx2", has.avx2 ? avx2 : nullptr},
        {"avx_vnni", has.avx_vnni ? avx_vnni : nullptr},
        {"avx512", has.avx512 ? avx512 : nullptr},
        {"avx512_vnni", has.avx512_vnni ? avx512_vnni : nullptr},
        {"amx", has.amx && has.avx512_vnni ? amx : nullptr},  // only after `ask_for_tiles`
        {"amx_twin", amx_twin},
        {"neon_dotprod", has.dotprod ? neon_dotprod : nullptr},
        {"neon_i8mm", has.i8mm ? neon_i8mm : nullptr},
    };
    return sets[index];
}

}  // namespace native
