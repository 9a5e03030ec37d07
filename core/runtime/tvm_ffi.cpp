#include "runtime/tvm_ffi.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <mutex>

#include "base/process.hpp"
#include "runtime/dlpack.hpp"

namespace khub {
namespace {

constexpr const char* soname = "libtvm_ffi.so";

struct FfiBytes {
    const char* data;
    std::size_t size;

    [[nodiscard]] std::string_view view() const { return {data, size}; }
};

struct FfiShape {
    const std::int64_t* data;
    std::size_t size;
};

template <typename Content>
const Content* content_of(const void* object) {
    constexpr std::size_t header_bytes = 24;
    return reinterpret_cast<const Content*>(static_cast<const char*>(object) + header_bytes);
}

/// Owns the memory that a result's `khub_value` points into.
struct ResultOwner {
    ResultOwner(const TvmFfi& its_ffi, const FfiAny& its_object)
        : ffi(its_ffi), object(its_object) {}
    ResultOwner(const ResultOwner&) = delete;
    ResultOwner& operator=(const ResultOwner&) = delete;
    ~ResultOwner() {
        for (khub_value& item : items) {
            release_result(item);
        }
        ffi.release(object);
    }

    const TvmFfi& ffi;
    FfiAny object;
    std::string text;
    std::vector<khub_value> items;
};

std::optional<khub_kind> scalar_kind(std::int32_t type) {
    constexpr khub_kind by_type[] = {KHUB_NONE,    KHUB_INT,   KHUB_BOOL,  KHUB_FLOAT,
                                     KHUB_POINTER, KHUB_DTYPE, KHUB_DEVICE};
    return type >= 0 && type <= FfiAny::device ? std::optional(by_type[type]) : std::nullopt;
}

/// Loading libtvm_ffi.so installs a SIGSEGV handler, which must not replace the program's.
SharedLibrary open_keeping_crash_handler(const std::string& path) {
    struct sigaction handler{};
    sigaction(SIGSEGV, nullptr, &handler);
    SharedLibrary library(path);
    sigaction(SIGSEGV, &handler, nullptr);
    return library;
}

}  // namespace

TvmFfi::TvmFfi(const std::string& path) {
    const SharedLibrary library = open_keeping_crash_handler(path);
    const auto bind = [&library]<typename Function>(Function*& function, const char* name) {
        function = library.require<Function>(name);
    };
    bind(set_stream, "TVMFFIEnvSetStream");
    bind(get_allocator, "TVMFFIEnvGetDLPackManagedTensorAllocator");
    bind(set_allocator, "TVMFFIEnvSetDLPackManagedTensorAllocator");
    bind(get_version_, "TVMFFIGetVersion");
    bind(move_error_, "TVMFFIErrorMoveFromRaised");
    bind(release_, "TVMFFIObjectDecRef");
    bind(tensor_from_dlpack_, "TVMFFITensorFromDLPackVersioned");
    bind(get_global_, "TVMFFIFunctionGetGlobal");
    bind(call_, "TVMFFIFunctionCall");
}

const TvmFfi& TvmFfi::load(const std::optional<std::string>& named,
                           const std::optional<fs::path>& package_folder) {
    static std::mutex mutex;
    static std::optional<TvmFfi> loaded;
    const std::scoped_lock lock(mutex);
    if (loaded) {
        return *loaded;
    }
    // Kernels use the first loaded copy with this soname, so a second copy would miss their errors.
    const bool is_present = dlopen(soname, RTLD_NOW | RTLD_NOLOAD) != nullptr;
    const std::string fallback = package_folder ? *package_folder / "lib" / soname : soname;
    try {
        return loaded.emplace(TvmFfi(is_present ? soname : named.value_or(fallback)));
    } catch (const Error& error) {
        throw StatusError(KHUB_ERROR_LOAD,
                          error.with_hint("set KHUB_TVM_FFI to the path of libtvm_ffi.so, which is "
                                          "in `tvm_ffi/lib` of the package `apache-tvm-ffi`"));
    }
}

Version TvmFfi::version() const {
    std::uint32_t parts[3] = {};
    get_version_(parts);
    return {static_cast<int>(parts[0]), static_cast<int>(parts[1])};
}

std::string TvmFfi::take_error() const {
    void* error = nullptr;
    move_error_(&error);
    if (error == nullptr) {
        return "it failed, and gave no reason";
    }
    const std::unique_ptr<void, int (*)(void*)> owned(error, release_);
    const auto* texts = content_of<FfiBytes>(error);
    return fmt::format("{}: {}", texts[0].view(), trim(texts[1].view()));
}

FfiAny TvmFfi::call_global(std::string_view name, std::span<const FfiAny> values) const {
    const FfiBytes bytes{name.data(), name.size()};
    void* function = nullptr;
    if (get_global_(&bytes, &function) != 0 || function == nullptr) {
        throw StatusError(KHUB_ERROR_LOAD, fmt::format("{} lacks `{}`", soname, name));
    }
    const std::unique_ptr<void, int (*)(void*)> owned(function, release_);
    FfiAny result{};
    if (call_(function, values.data(), static_cast<std::int32_t>(values.size()), &result) != 0) {
        throw Error(Errc::failure, take_error());
    }
    return result;
}

FfiAny TvmFfi::make_tensor(const khub_tensor& tensor) const {
    FfiAny object{.type = FfiAny::tensor_object};
    if (tensor_from_dlpack_(manage_tensor(tensor, nullptr), 0, 0, &object.as.pointer) != 0) {
        throw Error(Errc::failure, take_error());
    }
    return object;
}

FfiAny TvmFfi::make_array(std::span<const FfiAny> items) const {
    return call_global("ffi.Array", items);
}

void TvmFfi::release(const FfiAny& any) const {
    if (any.is_object()) {
        release_(any.as.pointer);
    }
}

khub_value TvmFfi::adopt(const FfiAny& result) const {
    if (const auto kind = scalar_kind(result.type)) {
        return {*kind, 0, result.as, nullptr};
    }
    auto owner = std::make_unique<ResultOwner>(*this, result);
    std::vector<khub_value>& items = owner->items;
    khub_value value = khub_none();
    if (result.type == FfiAny::tensor_object) {
        value = khub_tensor_value(content_of<khub_tensor>(result.as.pointer));
    } else if (result.type == FfiAny::small_string || result.type == FfiAny::string_object) {
        const FfiBytes small{reinterpret_cast<const char*>(&result.as), result.small_size};
        owner->text =
            (result.is_object() ? *content_of<FfiBytes>(result.as.pointer) : small).view();
        value = khub_string(owner->text.c_str());
    } else if (result.type == FfiAny::shape_object) {
        const auto* shape = content_of<FfiShape>(result.as.pointer);
        std::transform(shape->data, shape->data + shape->size, std::back_inserter(items), khub_int);
        value = khub_list(items.data(), items.size());
    } else if (result.type == FfiAny::array_object) {
        FfiAny query[] = {result, {.type = FfiAny::integer}};
        const std::int64_t size = call_global("ffi.ArraySize", {query, 1}).as.integer;
        for (std::int64_t& index = query[1].as.integer; index < size; ++index) {
            items.push_back(adopt(call_global("ffi.ArrayGetItem", query)));
        }
        value = khub_list(items.data(), items.size());
    } else {
        throw Error(Errc::failure,
                    fmt::format("the operation ran, but libkhub has no value for its result, "
                                "whose tvm-ffi type is {}",
                                result.type));
    }
    value.owner = owner.release();
    return value;
}

void release_result(khub_value& result) {
    delete static_cast<ResultOwner*>(result.owner);
    result = khub_none();
}

}  // namespace khub
