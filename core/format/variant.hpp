#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/version.hpp"

namespace khub {

enum class Framework { torch, torch_stable_abi, tvm_ffi, mlx, sdk };

/// The name of a build's folder, in the short form (`torch213-cxx11-cu130-x86_64-linux`), the
/// dotted form (`torch-2.13-cuda-13.0-cpython-3.12-abi3-x86_64-linux`) or without compiled code
/// (`torch-cuda`).
struct VariantName {
    Framework framework = Framework::torch;
    /// Absent for a build without compiled code, and for `sdk`.
    std::optional<Version> framework_version;
    std::optional<bool> cxx11_abi;
    /// The backend's full name (`cuda` for `cu128`), or empty for a build that suits all.
    std::string backend;
    std::optional<Version> toolkit;
    /// The oldest supported Python. Only the dotted form states it; the short form implies 3.9.
    std::optional<Version> python;
    /// Built for `abi3t`, which free-threaded Python needs, in place of `abi3`.
    bool abi3t = false;
    /// Both are empty for a build without compiled code.
    std::string machine;
    std::string os;

    /// Nothing for a name that has none of the forms.
    static std::optional<VariantName> parse(std::string_view text);

    [[nodiscard]] bool is_compiled() const { return !machine.empty(); }
    /// In the dotted form if `python` is set, else in the short form.
    [[nodiscard]] std::string to_string() const;
    friend bool operator==(const VariantName&, const VariantName&) = default;
};

}  // namespace khub
