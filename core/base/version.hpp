#pragma once

#include <compare>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace khub {

/// Dot-separated numbers. Trailing zeros are kept in print but do not count: `12` equals `12.0`.
class Version {
public:
    Version() = default;
    Version(std::initializer_list<int> parts) : parts_(parts) {}

    /// Throws `Errc::invalid_input`.
    static Version parse(std::string_view text);
    static std::optional<Version> try_parse(std::string_view text);
    /// The numbers that `text` starts with: 2.9.0 for `2.9.0a0+145a3a7`.
    static std::optional<Version> parse_prefix(std::string_view text);

    /// 0 beyond the last part.
    [[nodiscard]] int part(std::size_t index) const;
    [[nodiscard]] int major() const { return part(0); }
    [[nodiscard]] int minor() const { return part(1); }
    [[nodiscard]] Version major_minor() const { return {major(), minor()}; }
    [[nodiscard]] std::string to_string() const;

    std::strong_ordering operator<=>(const Version& other) const;
    bool operator==(const Version& other) const { return std::is_eq(*this <=> other); }

private:
    std::vector<int> parts_;
};

}  // namespace khub
