#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

#include "registration.h"
#include "silu_and_mul.h"

namespace {

using torch::stable::Tensor;

float* numbers_of(const Tensor& tensor, const char* name) {
    STD_TORCH_CHECK(tensor.scalar_type() == torch::headeronly::ScalarType::Float, name,
                    " must be float32");
    STD_TORCH_CHECK(tensor.is_contiguous(), name, " must be contiguous");
    return static_cast<float*>(tensor.data_ptr());
}

void silu_and_mul(Tensor out, Tensor input) {
    STD_TORCH_CHECK(out.get_device_index() == input.get_device_index(),
                    "out and input must be on one device");
    STD_TORCH_CHECK(input.dim() > 0 && out.dim() == input.dim(), "out must have the axes of input");
    const std::int64_t width = out.size(out.dim() - 1);
    STD_TORCH_CHECK(input.size(input.dim() - 1) == 2 * width && input.numel() == 2 * out.numel(),
                    "the last axis of input must be twice that of out");
    if (out.numel() == 0) {
        return;
    }
    const SiluAndMul task{numbers_of(out, "out"), numbers_of(input, "input"), out.numel() / width,
                          width};
    const char* failure = launch_silu_and_mul(task, input.get_device_index());
    STD_TORCH_CHECK(failure == nullptr, failure);
}

}  // namespace

STABLE_TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, library) {
    library.def("silu_and_mul(Tensor! out, Tensor input) -> ()");
}

#ifdef CUDA_KERNEL
#define DISPATCH_KEY CUDA
#else
#define DISPATCH_KEY CPU
#endif

STABLE_TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, DISPATCH_KEY, library) {
    library.impl("silu_and_mul", TORCH_BOX(&silu_and_mul));
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
