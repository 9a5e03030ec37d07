#include "scan/package_version.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

namespace khub {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

bool is_decimal(std::string_view text) {
    return !text.empty() && text.find_first_not_of(decimal_digits) == std::string_view::npos;
}

/// Consumes the parts of a lower-case version from the front of a string.
struct VersionScanner {
    bool take(std::string_view word) {
        const bool is_there = rest.starts_with(word);
        rest.remove_prefix(is_there ? word.size() : 0);
        return is_there;
    }

    void take_separator() { static_cast<void>(take(".") || take("-") || take("_")); }

    /// A number that is too large is not consumed, which makes the whole version invalid.
    std::optional<std::int64_t> take_number(std::string_view prefix = {}) {
        if (!rest.starts_with(prefix)) {
            return std::nullopt;
        }
        const std::string_view whole =
            rest.substr(0, rest.find_first_not_of(decimal_digits, prefix.size()));
        const auto number = parse_integer(whole.substr(prefix.size()));
        rest.remove_prefix(number ? whole.size() : 0);
        return number;
    }

    /// `.rc1`, `-post`, `dev_2`.
    std::optional<std::int64_t> take_suffix(std::initializer_list<std::string_view> spellings) {
        const std::string_view before = rest;
        take_separator();
        if (std::ranges::none_of(spellings, [this](std::string_view word) { return take(word); })) {
            rest = before;
            return std::nullopt;
        }
        take_separator();
        return take_number().value_or(0);
    }

    std::string_view rest;
};

std::optional<Strings> parse_local_part(std::string_view text) {
    Strings parts = split(replace_all(replace_all(text, "-", "."), "_", "."), '.');
    for (std::string& part : parts) {
        if (part.empty() ||
            part.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz") != std::string::npos) {
            return std::nullopt;
        }
        if (is_decimal(part)) {
            part.erase(0, std::min(part.find_first_not_of('0'), part.size() - 1));
        }
    }
    return parts;
}

/// Numeric parts sort after alphabetic parts, as PEP 440 requires.
std::strong_ordering compare_local_words(const std::string& one, const std::string& other) {
    const auto key = [](const std::string& word) {
        return std::pair(is_decimal(word) ? word.size() : 0, std::string_view(word));
    };
    return key(one) <=> key(other);
}

auto suffix_order(const PackageVersion& version) {
    // `1.0.dev1` comes before `1.0a1`, and `1.0` after `1.0rc1`.
    const std::string phase = version.dev && !version.post ? "" : "z";
    return std::tuple(version.pre.value_or(std::pair(phase, 0)), version.post, !version.dev,
                      version.dev);
}

bool shares_numbers(const PackageVersion& one, const PackageVersion& other, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) {
        if (one.part(index) != other.part(index)) {
            return false;
        }
    }
    return one.epoch == other.epoch;
}

}  // namespace

std::optional<PackageVersion> PackageVersion::try_parse(std::string_view text) {
    if (text.size() > max_package_version_bytes) {
        return std::nullopt;
    }
    const std::string lower = to_lower(trim(text));
    VersionScanner scanner{lower};
    PackageVersion version;
    scanner.take("v");
    auto number = scanner.take_number();
    if (number && scanner.take("!")) {
        version.epoch = *number;
        number = scanner.take_number();
    }
    for (; number; number = scanner.take_number(".")) {
        version.release.push_back(*number);
    }
    if (const auto alpha = scanner.take_suffix({"alpha", "a"})) {
        version.pre = {"a", *alpha};
    } else if (const auto beta = scanner.take_suffix({"beta", "b"})) {
        version.pre = {"b", *beta};
    } else if (const auto candidate = scanner.take_suffix({"preview", "pre", "rc", "c"})) {
        version.pre = {"rc", *candidate};
    }
    version.post = scanner.take_number("-");
    version.post = version.post ? version.post : scanner.take_suffix({"post", "rev", "r"});
    version.dev = scanner.take_suffix({"dev"});

    const auto local = scanner.take("+")      ? parse_local_part(scanner.rest)
                       : scanner.rest.empty() ? std::optional(Strings())
                                              : std::nullopt;
    if (version.release.empty() || !local) {
        return std::nullopt;
    }
    version.local = *local;
    return version;
}

std::string PackageVersion::to_string() const {
    return fmt::format(
        "{}{}{}{}{}{}{}", epoch != 0 ? fmt::format("{}!", epoch) : "", fmt::join(release, "."),
        pre ? fmt::format("{}{}", pre->first, pre->second) : "",
        post ? fmt::format(".post{}", *post) : "", dev ? fmt::format(".dev{}", *dev) : "",
        local.empty() ? "" : "+", join(local, "."));
}

PackageVersion PackageVersion::public_part() const {
    return {epoch, release, pre, post, dev};
}

std::int64_t PackageVersion::part(std::size_t index) const {
    return index < release.size() ? release[index] : 0;
}

std::strong_ordering PackageVersion::operator<=>(const PackageVersion& other) const {
    std::strong_ordering order = epoch <=> other.epoch;
    for (std::size_t index = 0;
         std::is_eq(order) && index < std::max(release.size(), other.release.size()); ++index) {
        order = part(index) <=> other.part(index);
    }
    order = std::is_eq(order) ? suffix_order(*this) <=> suffix_order(other) : order;
    return std::is_eq(order) ? std::lexicographical_compare_three_way(
                                   local.begin(), local.end(), other.local.begin(),
                                   other.local.end(), compare_local_words)
                             : order;
}

std::optional<VersionSpecifiers::Clause> VersionSpecifiers::Clause::try_parse(
    std::string_view text) {
    const Strings signs{"===", "==", "!=", "~=", "<=", ">=", "<", ">"};
    const auto sign =
        std::ranges::find_if(signs, [&](const std::string& one) { return text.starts_with(one); });
    if (sign == signs.end()) {
        return std::nullopt;
    }
    text = trim(text.substr(sign->size()));
    Clause clause{*sign, to_lower(text)};
    if (text.find_first_of(" \t;)") != std::string_view::npos) {
        return std::nullopt;
    }
    if (clause.sign == "===") {
        clause.version = PackageVersion::try_parse(text).value_or(PackageVersion());
        return clause;
    }
    clause.has_wildcard = text.ends_with(".*");
    const auto version =
        PackageVersion::try_parse(text.substr(0, text.size() - (clause.has_wildcard ? 2 : 0)));
    if (!version) {
        return std::nullopt;
    }
    const bool is_equality = clause.sign == "==" || clause.sign == "!=";
    const bool has_suffix = version->is_prerelease() || version->post || !version->local.empty();
    if ((!is_equality && (clause.has_wildcard || !version->local.empty())) ||
        (clause.has_wildcard && has_suffix) ||
        (clause.sign == "~=" && version->release.size() < 2)) {
        return std::nullopt;
    }
    clause.version = *version;
    return clause;
}

bool VersionSpecifiers::Clause::allows(const PackageVersion& candidate) const {
    if (sign == "===") {
        return candidate.to_string() == text;
    }
    const PackageVersion seen = version.local.empty() ? candidate.public_part() : candidate;
    if (sign == "==" || sign == "!=") {
        return (has_wildcard ? shares_numbers(seen, version, version.release.size())
                             : seen == version) == (sign == "==");
    }
    if (sign == "~=") {
        return seen >= version && shares_numbers(seen, version, version.release.size() - 1);
    }
    if (sign == "<") {
        // `<2` leaves out the prereleases of 2.
        PackageVersion bound = version;
        bound.dev = version.is_prerelease() ? version.dev : 0;
        return seen < bound;
    }
    if (sign == ">") {
        // `>2` leaves out the post-releases of 2.
        return seen > version && (version.post || version.dev ||
                                  PackageVersion{seen.epoch, seen.release, seen.pre} != version);
    }
    return sign == "<=" ? seen <= version : seen >= version;
}

std::optional<VersionSpecifiers> VersionSpecifiers::try_parse(std::string_view text) {
    VersionSpecifiers specifiers;
    for (const std::string& part : split(text, ',')) {
        if (trim(part).empty()) {
            continue;
        }
        auto clause = Clause::try_parse(trim(part));
        if (!clause) {
            return std::nullopt;
        }
        specifiers.clauses_.push_back(std::move(*clause));
    }
    return specifiers;
}

bool VersionSpecifiers::allows(const PackageVersion& version) const {
    return std::ranges::all_of(clauses_, [&](const Clause& one) { return one.allows(version); });
}

bool VersionSpecifiers::names_prerelease() const {
    return std::ranges::any_of(clauses_, [](const Clause& one) {
        return one.sign != "!=" && one.version.is_prerelease();
    });
}

bool VersionSpecifiers::is_exact() const {
    return std::ranges::any_of(clauses_, [](const Clause& one) {
        return one.sign.starts_with("==") && !one.has_wildcard;
    });
}

}  // namespace khub
