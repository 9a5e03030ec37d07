#include <cuda_runtime.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include "silu_and_mul.h"

namespace {

constexpr int threads = 256;
constexpr std::int64_t max_blocks = 65536;

// A block works on one row at a time.
__global__ void silu_and_mul_rows(SiluAndMul task) {
    for (std::int64_t row = blockIdx.x; row < task.rows; row += gridDim.x) {
        const float* gates = task.input + row * 2 * task.width;
        for (std::int64_t column = threadIdx.x; column < task.width; column += threads) {
            const float gate = gates[column];
            task.out[row * task.width + column] =
                gate / (1 + expf(-gate)) * gates[task.width + column];
        }
    }
}

}  // namespace

const char* launch_silu_and_mul(const SiluAndMul& task, int device) {
    void* stream = nullptr;
    if (aoti_torch_get_current_cuda_stream(device, &stream) != AOTI_TORCH_SUCCESS) {
        return "Torch has no stream for this device";
    }
    int previous = 0;
    cudaError_t status = cudaGetDevice(&previous);
    if (status == cudaSuccess) {
        status = cudaSetDevice(device);
    }
    if (status == cudaSuccess) {
        const auto blocks = static_cast<unsigned>(task.rows < max_blocks ? task.rows : max_blocks);
        silu_and_mul_rows<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(task);
        status = cudaGetLastError();
        cudaSetDevice(previous);
    }
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
