#pragma once

#include <compare>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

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

/// The lowest version of each of `glibc`, `glibcxx`, `cxxabi`, `macos` and `ptx` that code needs.
using Floors = std::map<std::string, Version>;

/// Raises `floors[name]` to at least `version`.
void raise_floor(Floors& floors, const std::string& name, const Version& version);
void raise_floors(Floors& floors, const Floors& others);

/// Reads the member `floors`, which `table` need not have.
Floors floors_in(const Value& table);
Value write_floors(const Floors& floors);

/// khub's own version: `0.1.0`.
std::string_view khub_version();

}  // namespace khub
