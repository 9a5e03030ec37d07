#pragma once

#include <cstdint>

/// Contiguous rows of `width` numbers, and one weight for each column.
struct RmsNorm {
    float* out;
    const float* input;
    const float* weight;
    std::int64_t rows;
    std::int64_t width;
    float epsilon;
};

/// Each backend defines this. It returns nullptr, or why it failed.
const char* launch_rms_norm(const RmsNorm& task, int device, void* stream);
