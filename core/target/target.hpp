#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/value.hpp"
#include "base/version.hpp"
#include "target/kind.hpp"

namespace khub {

inline constexpr std::string_view feature_prefix = "feature.";

/// Where a kernel will run: one device, its host, and the installed frameworks. Any attribute that
/// was not specified is absent, even `machine` and `os`. `TargetParser` makes validated targets.
class Target {
public:
    Target() = default;
    /// With the kind's default keys, and no attributes or host.
    explicit Target(const TargetKind& kind);

    [[nodiscard]] const std::string& kind() const { return kind_; }
    [[nodiscard]] const std::string& tag() const { return tag_; }
    [[nodiscard]] const Strings& keys() const { return keys_; }
    /// DLPack's device type: the attribute `target_device_type`, else the kind's.
    [[nodiscard]] int device_type() const;
    /// An object, with the `feature.*` members.
    [[nodiscard]] const Value& attributes() const { return attributes_; }

    /// nullptr when absent.
    [[nodiscard]] const Value* find(std::string_view name) const { return attributes_.find(name); }
    [[nodiscard]] std::optional<std::string> string(std::string_view name) const;
    [[nodiscard]] std::optional<Version> version(std::string_view name) const;
    [[nodiscard]] std::optional<std::int64_t> integer(std::string_view name) const;
    [[nodiscard]] std::optional<bool> boolean(std::string_view name) const;

    /// The CPU target that holds `machine`, `os`, `glibc` and `glibcxx`, or this target if it has
    /// no host. Every parsed or probed target has a host, unless it is a CPU itself.
    [[nodiscard]] const Target& host() const { return host_ ? *host_ : *this; }
    [[nodiscard]] bool has_host() const { return host_ != nullptr; }

    /// The setters check nothing. A version is set as a string, and null removes the attribute.
    Target& set(std::string_view name, Value value);
    Target& set_on_host(std::string_view name, Value value);
    Target& set_host(Target host);
    Target& set_tag(std::string tag);
    Target& set_keys(Strings keys);

    /// The flat form: `kind`, `tag`, `keys`, the attributes, `host`.
    [[nodiscard]] Value to_json() const;
    /// For messages: `nvidia/h100 (sm_90)`, `NVIDIA L4 (sm_89)`, `cuda (sm_86)`, `cpu (x86_64)`.
    [[nodiscard]] std::string to_string() const;

    bool operator==(const Target& other) const;

private:
    std::string kind_;
    std::string tag_;
    Strings keys_;
    int device_type_ = 0;
    Value attributes_ = Value::object();
    std::shared_ptr<const Target> host_;
};

/// Reads a JSON file that the user named. Every failure, even a missing file, is
/// `Errc::invalid_input`.
inline Value read_user_json(const fs::path& path, std::size_t limit) {
    try {
        return parse_json(read_file(path, limit), path.string());
    } catch (const Error& error) {
        throw error.with_code(Errc::invalid_input);
    }
}

}  // namespace khub
