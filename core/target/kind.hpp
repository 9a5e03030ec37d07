#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace khub {

/// The kind that every other target has as its host.
inline constexpr std::string_view host_kind = "cpu";

enum class OptionType { string, version, integer, boolean, strings };

std::string_view to_string(OptionType type);

/// An attribute that targets of a kind may have.
struct TargetOption {
    std::string name;
    OptionType type = OptionType::string;
    /// Null for none.
    Value default_value;
    std::string help;

    [[nodiscard]] Value to_json() const;
};

/// Throws `Errc::invalid_input` unless `value` has the option's type.
void require_option_type(const TargetOption& option, const Value& value);

/// How a build's toolkit version must relate to the framework's.
enum class ToolkitRule { none, same_major_minor_not_above, equal };

std::string_view to_string(ToolkitRule rule);

/// A sort of hardware, as its plugin describes it.
struct TargetKind {
    /// Also the backend's name.
    std::string name;
    /// Other names that a target may use, such as TVM's `llvm`.
    Strings aliases;
    std::string summary;
    /// DLPack's code.
    int device_type = 0;
    Strings default_keys;
    /// Its own; see also `common_options`.
    std::vector<TargetOption> options;
    /// What stands for the backend in short variant names: `cu`.
    std::string variant_token;
    /// The attribute that holds the framework's toolkit version; empty without a toolkit.
    std::string toolkit_attribute;
    ToolkitRule toolkit_rule = ToolkitRule::none;
    /// The CPU, which is its own host.
    bool is_host = false;
    /// Torch must be built for it. Other backends are extensions, which load into any Torch.
    bool built_into_torch = false;

    /// Reads a plugin's answer to `describe`. Throws `Errc::invalid_input`.
    static TargetKind parse(const Value& description);
    [[nodiscard]] Value to_json() const;

    /// Among its own and the common ones; nullptr when unknown.
    [[nodiscard]] const TargetOption* find_option(std::string_view option) const;
};

/// The options of every kind: the frameworks (`torch`, `torch_prerelease`, `cxx11_abi`, `tvm_ffi`,
/// `mlx`, `python`, `free_threaded`), `model`, `integrated`, and TVM's.
const std::vector<TargetOption>& common_options();

/// Where kinds come from. `Backends` is the real one.
class KindSource {
public:
    virtual ~KindSource() = default;

    /// By name or alias; nullptr when unknown.
    [[nodiscard]] virtual const TargetKind* find_kind(std::string_view name) const = 0;
    [[nodiscard]] virtual Strings kind_names() const = 0;
    /// Checks the values of a well-typed target, and gives them their one spelling.
    [[nodiscard]] virtual Value normalize(const TargetKind& kind, const Value& target) const = 0;
};

}  // namespace khub
