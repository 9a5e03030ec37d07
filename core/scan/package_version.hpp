#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace khub {

inline constexpr std::size_t max_package_version_bytes = 256;

/// A Python package's version, as PEP 440 defines it: `1!2.0rc1.post2.dev3+cu128`.
struct PackageVersion {
    /// Accepts every spelling that PEP 440 normalises. Numbers outside the local part must fit in
    /// 63 bits.
    static std::optional<PackageVersion> try_parse(std::string_view text);

    /// The normal form.
    [[nodiscard]] std::string to_string() const;
    /// Without its local part.
    [[nodiscard]] PackageVersion public_part() const;
    [[nodiscard]] bool is_prerelease() const { return pre || dev; }
    /// The release number at `index`, or 0 past the end.
    [[nodiscard]] std::int64_t part(std::size_t index) const;

    std::strong_ordering operator<=>(const PackageVersion& other) const;
    bool operator==(const PackageVersion& other) const { return std::is_eq(*this <=> other); }

    std::int64_t epoch = 0;
    std::vector<std::int64_t> release;
    /// `a`, `b` or `rc`, and its number.
    std::optional<std::pair<std::string, std::int64_t>> pre;
    std::optional<std::int64_t> post;
    std::optional<std::int64_t> dev;
    /// In lower case. Numbers have no leading zeros.
    Strings local;
};

/// Comparisons that a version must all pass: `>=2.1,!=2.2.*`. There may be none.
class VersionSpecifiers {
public:
    static std::optional<VersionSpecifiers> try_parse(std::string_view text);

    /// A prerelease is treated like any other version.
    [[nodiscard]] bool allows(const PackageVersion& version) const;
    /// Whether it asks for prereleases by naming one.
    [[nodiscard]] bool names_prerelease() const;
    /// Whether it has `===`, or `==` without a wildcard.
    [[nodiscard]] bool is_exact() const;

private:
    struct Clause {
        static std::optional<Clause> try_parse(std::string_view text);
        [[nodiscard]] bool allows(const PackageVersion& candidate) const;

        std::string sign;
        std::string text;
        PackageVersion version;
        bool has_wildcard = false;
    };

    std::vector<Clause> clauses_;
};

}  // namespace khub
