#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace khub {

/// The namespace of a kernel that is named without one.
inline constexpr std::string_view default_owner = "kernels-community";

/// `owner/name`, by the Hub's rules, so it is safe in a URL and in a file name.
class RepoId {
public:
    RepoId() = default;

    /// Throws `Errc::invalid_input`.
    static RepoId parse(std::string_view text);
    /// Whether `text` may be an owner or a name.
    static bool is_valid_part(std::string_view text);

    [[nodiscard]] const std::string& owner() const { return owner_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::string to_string() const { return owner_ + "/" + name_; }
    /// The Hub does not tell letter cases apart.
    [[nodiscard]] bool same_as(const RepoId& other) const;

    friend auto operator<=>(const RepoId&, const RepoId&) = default;

private:
    std::string owner_;
    std::string name_;
};

/// The name that a kernel is imported by: `flash_attn2` for `flash-attn2`.
std::string python_name(std::string_view kernel_name);

}  // namespace khub
