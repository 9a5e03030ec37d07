#pragma once

#include <khub/khub.h>

#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/version.hpp"

namespace khub {

/// An error that says which status the C API returns for it.
class StatusError : public Error {
public:
    StatusError(khub_status status, const Error& error) : Error(error), status_(status) {}
    StatusError(khub_status status, std::string message)
        : Error(Errc::failure, std::move(message)), status_(status) {}

    [[nodiscard]] khub_status status() const { return status_; }

private:
    khub_status status_;
};

/// tvm-ffi's `TVMFFIAny`.
struct FfiAny {
    enum Type : std::int32_t {
        none = 0,
        integer = 1,
        boolean = 2,
        real = 3,
        pointer = 4,
        dtype = 5,
        device = 6,
        tensor_view = 7,
        raw_string = 8,
        small_string = 11,
        first_object = 64,
        string_object = 65,
        shape_object = 69,
        tensor_object = 70,
        array_object = 71,
    };

    std::int32_t type;
    std::uint32_t small_size;
    /// tvm-ffi's scalars have the same layout as those of `khub_value`.
    decltype(khub_value::as) as;

    [[nodiscard]] bool is_object() const { return type >= first_object; }
};
static_assert(sizeof(FfiAny) == 16 && sizeof(khub_tensor) == 48);

using FfiFunction = int(void* handle, const FfiAny* arguments, std::int32_t count, FfiAny* result);

/// The process's one libtvm_ffi.so, which holds the errors and streams of all kernels.
class TvmFfi {
public:
    /// Uses the copy that is already loaded, else `named`, else the copy in the Python package at
    /// `package_folder`, else the dynamic loader's search path. Throws `KHUB_ERROR_LOAD`.
    static const TvmFfi& load(const std::optional<std::string>& named,
                              const std::optional<fs::path>& package_folder);

    [[nodiscard]] Version version() const;
    /// Takes this thread's pending error, as `TypeError: message`.
    [[nodiscard]] std::string take_error() const;

    // The caller must release the objects that `make_tensor` and `make_array` return.

    /// For a parameter that does not take a view. The tensor's memory stays the caller's.
    [[nodiscard]] FfiAny make_tensor(const khub_tensor& tensor) const;
    [[nodiscard]] FfiAny make_array(std::span<const FfiAny> items) const;
    /// Takes ownership of a function's result and converts it.
    [[nodiscard]] khub_value adopt(const FfiAny& result) const;
    void release(const FfiAny& any) const;

    int (*set_stream)(std::int32_t type, std::int32_t id, void* stream, void** previous);
    khub_allocator (*get_allocator)();
    int (*set_allocator)(khub_allocator allocator, int globally, khub_allocator* previous);

private:
    explicit TvmFfi(const std::string& path);
    [[nodiscard]] FfiAny call_global(std::string_view name, std::span<const FfiAny> values) const;

    void (*get_version_)(std::uint32_t*);
    void (*move_error_)(void**);
    int (*release_)(void*);
    int (*tensor_from_dlpack_)(void*, std::int32_t, std::int32_t, void**);
    int (*get_global_)(const void* name, void**);
    FfiFunction* call_;
};

/// Frees what `TvmFfi::adopt` returned.
void release_result(khub_value& result);

}  // namespace khub
