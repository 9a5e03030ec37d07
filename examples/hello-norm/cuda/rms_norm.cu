#include <cuda_runtime.h>

#include "rms_norm.h"

namespace {

constexpr int threads = 256;
constexpr std::int64_t max_blocks = 65536;

// A block works on one row at a time.
__global__ void rms_norm_rows(RmsNorm task) {
    __shared__ float sums[threads];
    for (std::int64_t row = blockIdx.x; row < task.rows; row += gridDim.x) {
        const float* input = task.input + row * task.width;
        float squares = 0;
        for (std::int64_t column = threadIdx.x; column < task.width; column += threads) {
            squares += input[column] * input[column];
        }
        sums[threadIdx.x] = squares;
        __syncthreads();
        for (unsigned half = threads / 2; half > 0; half /= 2) {
            if (threadIdx.x < half) {
                sums[threadIdx.x] += sums[threadIdx.x + half];
            }
            __syncthreads();
        }
        const float scale = rsqrtf(sums[0] / task.width + task.epsilon);
        __syncthreads();  // The next row overwrites the sum.
        for (std::int64_t column = threadIdx.x; column < task.width; column += threads) {
            task.out[row * task.width + column] = input[column] * scale * task.weight[column];
        }
    }
}

}  // namespace

const char* launch_rms_norm(const RmsNorm& task, int device, void* stream) {
    int previous = 0;
    cudaError_t status = cudaGetDevice(&previous);
    if (status == cudaSuccess) {
        status = cudaSetDevice(device);
    }
    if (status == cudaSuccess) {
        const auto blocks = static_cast<unsigned>(task.rows < max_blocks ? task.rows : max_blocks);
        rms_norm_rows<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(task);
        status = cudaGetLastError();
        cudaSetDevice(previous);
    }
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
