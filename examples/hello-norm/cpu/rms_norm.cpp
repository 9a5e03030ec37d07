#include "rms_norm.h"

#include <cmath>

const char* launch_rms_norm(const RmsNorm& task, int /*device*/, void* /*stream*/) {
    for (std::int64_t row = 0; row < task.rows; ++row) {
        const float* input = task.input + row * task.width;
        float* out = task.out + row * task.width;
        double squares = 0;
        for (std::int64_t column = 0; column < task.width; ++column) {
            squares += static_cast<double>(input[column]) * input[column];
        }
        const auto scale = static_cast<float>(1 / std::sqrt(squares / task.width + task.epsilon));
        for (std::int64_t column = 0; column < task.width; ++column) {
            out[column] = input[column] * scale * task.weight[column];
        }
    }
    return nullptr;
}
