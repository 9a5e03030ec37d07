// A tvm-ffi kernel whose operations show what they were given.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

#include <cmath>
#include <csignal>
#include <string>

namespace {

namespace ffi = tvm::ffi;
using ffi::TensorView;

std::string describe(TensorView tensor) {
    std::string text = std::to_string(reinterpret_cast<std::uintptr_t>(tensor.data_ptr())) + "+" +
                       std::to_string(tensor.byte_offset()) + " " +
                       std::string(ffi::DLDataTypeToString(tensor.dtype()));
    for (const std::int64_t stride : tensor.strides()) {
        text += " " + std::to_string(stride);
    }
    return text;
}

std::int64_t stream_of(TensorView tensor, ffi::Optional<TensorView>) {
    const DLDevice device = tensor.device();
    return reinterpret_cast<std::intptr_t>(
        TVMFFIEnvGetStream(device.device_type, device.device_id));
}

ffi::Array<ffi::Any> echo(ffi::Any first, ffi::Any second) {
    return {first, second};
}

ffi::Tensor doubled(ffi::Tensor input) {
    auto out = ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, input.shape(), input.dtype(),
                                         input.device());
    for (std::int64_t at = 0; at < input.numel(); ++at) {
        static_cast<float*>(out.data_ptr())[at] = 2 * static_cast<float*>(input.data_ptr())[at];
    }
    return out;
}

void fail(ffi::String reason) {
    TVM_FFI_THROW(ValueError) << reason;
}

void nothing(TensorView, TensorView, TensorView, double) {}

template <float (*Activation)(float)>
void elementwise(TensorView out, TensorView input) {
    TVM_FFI_CHECK(input.dtype().bits == 32, TypeError) << "only float32";
    for (std::int64_t at = 0; at < out.numel(); ++at) {
        static_cast<float*>(out.data_ptr())[at] =
            Activation(static_cast<float*>(input.data_ptr())[at]);
    }
}

float right_relu(float x) {
    return x > 0 ? x : 0;
}
float right_silu(float x) {
    return x / (1 + std::exp(-x));
}
float crash(float) {
    return static_cast<float>(std::raise(SIGKILL));
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(describe, describe);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(stream_of, stream_of);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(echo, echo);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(doubled, doubled);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(fail, fail);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(nothing, nothing);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(relu_cpu, elementwise<right_relu>);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(silu, elementwise<right_silu>);
// Two faults for `khub test` to find.
TVM_FFI_DLL_EXPORT_TYPED_FUNC(gelu, elementwise<crash>);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(gelu_quick, elementwise<right_silu>);
