#pragma once

#include <cstdint>

/// Each row of `input` holds `width` gates and then `width` values; each row of `out`, `width`.
struct SiluAndMul {
    float* out;
    const float* input;
    std::int64_t rows;
    std::int64_t width;
};

/// Each backend defines this. It returns nullptr, or why it failed.
const char* launch_silu_and_mul(const SiluAndMul& task, int device);
