#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

#include <algorithm>

#include "rms_norm.h"

namespace {

using tvm::ffi::TensorView;

#ifdef CUDA_KERNEL
constexpr DLDeviceType device_type = kDLCUDA;
constexpr const char* device_name = "one CUDA device";
#else
constexpr DLDeviceType device_type = kDLCPU;
constexpr const char* device_name = "the CPU";
#endif

float* numbers_of(const TensorView& tensor, const char* name, int device) {
    const DLDataType type = tensor.dtype();
    TVM_FFI_CHECK(type.code == kDLFloat && type.bits == 32 && type.lanes == 1, TypeError)
        << name << " must be float32";
    TVM_FFI_CHECK(tensor.device().device_type == device_type && tensor.device().device_id == device,
                  ValueError)
        << "this build needs all tensors on " << device_name;
    TVM_FFI_CHECK(tensor.IsContiguous(), ValueError) << name << " must be contiguous";
    return reinterpret_cast<float*>(static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset());
}

void rms_norm(TensorView out, TensorView input, TensorView weight, double epsilon) {
    const auto shape = input.shape();
    const auto out_shape = out.shape();
    TVM_FFI_CHECK(std::equal(shape.begin(), shape.end(), out_shape.begin(), out_shape.end()),
                  ValueError)
        << "out must have the shape of input";
    TVM_FFI_CHECK(input.ndim() > 0 && weight.ndim() == 1 && weight.numel() == shape.back(),
                  ValueError)
        << "weight must be as long as the last axis of input";
    if (input.numel() == 0) {
        return;
    }
    const int device = input.device().device_id;
    const RmsNorm task{numbers_of(out, "out", device),
                       numbers_of(input, "input", device),
                       numbers_of(weight, "weight", device),
                       input.numel() / shape.back(),
                       shape.back(),
                       static_cast<float>(epsilon)};
    const char* failure = launch_rms_norm(task, device, TVMFFIEnvGetStream(device_type, device));
    TVM_FFI_CHECK(failure == nullptr, RuntimeError) << failure;
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(rms_norm, rms_norm);
