#include "silu_and_mul.h"

#include <cmath>

const char* launch_silu_and_mul(const SiluAndMul& task, int /*device*/) {
    for (std::int64_t row = 0; row < task.rows; ++row) {
        const float* gates = task.input + row * 2 * task.width;
        for (std::int64_t column = 0; column < task.width; ++column) {
            const float gate = gates[column];
            task.out[row * task.width + column] =
                gate / (1 + std::exp(-gate)) * gates[task.width + column];
        }
    }
    return nullptr;
}
