// libkhub for C++17: handles that free themselves, and exceptions. See docs/c-api.md.
#pragma once

#include <khub/khub.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace khub {
inline namespace v1 {

class Exception : public std::runtime_error {
public:
    explicit Exception(khub_status status)
        : std::runtime_error(khub_last_error()), status_(status) {}
    [[nodiscard]] khub_status status() const { return status_; }

private:
    khub_status status_;
};

inline void check(khub_status status) {
    if (status != KHUB_OK) {
        throw Exception(status);
    }
}

inline khub_dtype dtype(const char* name) {
    khub_dtype parsed{};
    check(khub_dtype_parse(name, &parsed));
    return parsed;
}

/// Converts `content` to an argument. Strings and tensors are borrowed. A tensor may be a
/// `DLTensor`.
template <typename T>
khub_value value(const T& content) {
    if constexpr (std::is_same_v<T, khub_value>) {
        return content;
    } else if constexpr (std::is_null_pointer_v<T>) {
        return khub_none();
    } else if constexpr (std::is_same_v<T, bool>) {
        return khub_bool(content);
    } else if constexpr (std::is_integral_v<T>) {
        return khub_int(content);
    } else if constexpr (std::is_floating_point_v<T>) {
        return khub_float(content);
    } else if constexpr (std::is_same_v<T, std::string>) {
        return khub_string(content.c_str());
    } else if constexpr (std::is_convertible_v<const T&, const char*>) {
        return khub_string(content);
    } else if constexpr (std::is_same_v<T, khub_dtype>) {
        return khub_dtype_value(content);
    } else if constexpr (std::is_same_v<T, khub_device>) {
        return khub_device_value(content);
    } else {
        static_assert(sizeof(T) == sizeof(khub_tensor) && sizeof(content.byte_offset) == 8);
        return khub_tensor_value(reinterpret_cast<const khub_tensor*>(&content));
    }
}

class Result {
public:
    explicit Result(khub_value owned) : value_(owned) {}
    Result(Result&& other) noexcept : value_(std::exchange(other.value_, khub_none())) {}
    Result& operator=(Result&& other) noexcept {
        std::swap(value_, other.value_);
        return *this;
    }
    ~Result() { khub_value_release(&value_); }

    const khub_value& operator*() const { return value_; }
    const khub_value* operator->() const { return &value_; }

private:
    khub_value value_;
};

/// Makes a target this thread's current target for the lifetime of the scope.
class TargetScope {
public:
    explicit TargetScope(const char* spec) {
        khub_target* created = nullptr;
        check(khub_target_create(spec, &created));
        target_.reset(created);
        check(khub_target_push(created));
    }
    TargetScope(const TargetScope&) = delete;
    TargetScope& operator=(const TargetScope&) = delete;
    ~TargetScope() { khub_target_pop(target_.get()); }

private:
    std::unique_ptr<khub_target, void (*)(khub_target*)> target_{nullptr, khub_target_free};
};

/// An operation. It keeps its kernel open.
class Function {
public:
    explicit Function(std::shared_ptr<const khub_operation> handle) : handle_(std::move(handle)) {}

    [[nodiscard]] const khub_operation* handle() const { return handle_.get(); }
    [[nodiscard]] std::string name() const { return khub_operation_name(handle()); }

    template <typename... Arguments>
    Result operator()(const Arguments&... arguments) const {
        return call(khub_call_options{}, arguments...);
    }

    /// Sets `options.size` for the caller.
    template <typename... Arguments>
    Result call(khub_call_options options, const Arguments&... arguments) const {
        options.size = sizeof options;
        const khub_value values[] = {value(arguments)..., khub_none()};
        khub_value result = khub_none();
        check(khub_call(handle(), values, sizeof...(Arguments), &options, &result));
        return Result(result);
    }

private:
    std::shared_ptr<const khub_operation> handle_;
};

class Kernel {
public:
    /// Sets `options.size` for the caller.
    explicit Kernel(const std::string& spec, khub_open_options options = {}) {
        options.size = sizeof options;
        khub_kernel* opened = nullptr;
        check(khub_kernel_open(spec.c_str(), &options, &opened));
        handle_.reset(opened, khub_kernel_close);
    }

    [[nodiscard]] const khub_kernel* handle() const { return handle_.get(); }

    [[nodiscard]] Function operation(const std::string& name) const {
        const khub_operation* found = nullptr;
        check(khub_kernel_find(handle(), name.c_str(), &found));
        return Function({handle_, found});
    }

    [[nodiscard]] std::vector<Function> operations() const {
        std::vector<Function> all;
        while (const khub_operation* next = khub_kernel_operation(handle(), all.size())) {
            all.push_back(Function({handle_, next}));
        }
        return all;
    }

private:
    std::shared_ptr<khub_kernel> handle_;
};

}  // namespace v1
}  // namespace khub
