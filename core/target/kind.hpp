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
    /// Null if the option has no default.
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
    /// DLPack's device type.
    int device_type = 0;
    Strings default_keys;
    /// The options specific to this kind. See also `common_options`.
    std::vector<TargetOption> options;
    /// What stands for the backend in short variant names: `cu`.
    std::string variant_token;
    /// The attribute that holds the framework's toolkit version; empty without a toolkit.
    std::string toolkit_attribute;
    ToolkitRule toolkit_rule = ToolkitRule::none;
    /// Whether this is the CPU kind, whose targets are their own hosts.
    bool is_host = false;
    /// Whether Torch must be built for this backend. Other backends are extensions, which load into
    /// any Torch.
    bool built_into_torch = false;

    /// Reads a plugin's answer to `describe`. Throws `Errc::invalid_input`.
    static TargetKind parse(const Value& description);
    [[nodiscard]] Value to_json() const;

    /// Searches this kind's options and the common options. Returns nullptr for an unknown name.
    [[nodiscard]] const TargetOption* find_option(std::string_view option) const;
};

/// The options of every kind: the frameworks (`torch`, `torch_prerelease`, `cxx11_abi`, `tvm_ffi`,
/// `mlx`, `python`, `free_threaded`), `model`, `integrated`, and TVM's.
const std::vector<TargetOption>& common_options();

/// Provides the target kinds. `Backends` implements it outside tests.
class KindSource {
public:
    virtual ~KindSource() = default;

    /// By name or alias; nullptr when unknown.
    [[nodiscard]] virtual const TargetKind* find_kind(std::string_view name) const = 0;
    [[nodiscard]] virtual Strings kind_names() const = 0;
    /// Checks the values of a target whose types are already checked, and returns them in canonical
    /// form.
    [[nodiscard]] virtual Value normalize(const TargetKind& kind, const Value& target) const = 0;
};

}  // namespace khub
