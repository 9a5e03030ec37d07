#include "format/spec.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

namespace khub {
namespace {

bool is_name_letter(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_';
}

}  // namespace

bool RepoId::is_valid_part(std::string_view text) {
    constexpr std::size_t longest = 96;
    return !text.empty() && text.size() <= longest && is_name_letter(text.front()) &&
           is_name_letter(text.back()) && !contains(text, "--") && !contains(text, "..") &&
           !text.ends_with(".git") && std::ranges::all_of(text, [](char letter) {
               return is_name_letter(letter) || letter == '-' || letter == '.';
           });
}

RepoId RepoId::parse(std::string_view text) {
    const auto slash = text.find('/');
    if (slash == std::string_view::npos || !is_valid_part(text.substr(0, slash)) ||
        !is_valid_part(text.substr(slash + 1))) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a kernel's id", text))
            .with_note("an id is `owner/name`, made of letters, digits, `_`, `-` and `.`");
    }
    RepoId id;
    id.owner_ = text.substr(0, slash);
    id.name_ = text.substr(slash + 1);
    return id;
}

bool RepoId::same_as(const RepoId& other) const {
    const auto same = [](const std::string& one, const std::string& another) {
        return one.size() == another.size() && to_lower(one) == to_lower(another);
    };
    return same(name_, other.name_) && same(owner_, other.owner_);
}

std::string python_name(std::string_view kernel_name) {
    return replace_all(replace_all(kernel_name, "-", "_"), ".", "_");
}

namespace {

constexpr std::size_t max_spec_bytes = 1024;

std::optional<int> parse_major(std::string_view text) {
    constexpr std::size_t most_digits = 9;
    const auto number = parse_integer(text);
    if (!number || text.starts_with('-') || text.size() > most_digits) {
        return std::nullopt;
    }
    return static_cast<int>(*number);
}

Error bad_range(std::string_view text) {
    Error error = Error(Errc::invalid_input,
                        fmt::format("`{}` is not a version or a range of versions", text))
                      .with_note("a kernel's version is one whole number, as in `2` or `>=2,<4`");
    if (const auto version = version_of_branch(text)) {
        return error.with_hint(fmt::format("write `{}`, without the `v`", *version));
    }
    if (text == "latest") {
        return error.with_hint("leave the version out to get the highest; a branch is `@rev:NAME`");
    }
    if (!text.empty() && text.find_first_of("<>=!~, ") == std::string_view::npos) {
        return error.with_hint(fmt::format("for a branch, tag or commit, write `@rev:{}`", text));
    }
    return error.with_hint("`khub info NAME` lists a kernel's versions");
}

}  // namespace

VersionRange VersionRange::parse(std::string_view text) {
    text = trim(text);
    if (text == "*") {
        return {};
    }
    if (const auto version = parse_major(text)) {
        return exactly(*version);
    }
    if (text.size() > max_spec_bytes) {
        throw Error(Errc::invalid_input,
                    fmt::format("a range is longer than {} bytes", max_spec_bytes));
    }
    VersionRange range;
    for (const std::string& part : split(text, ',')) {
        const std::string_view clause = trim(part);
        const std::string_view comparison = clause.substr(0, clause.find_first_not_of("<>=!"));
        const auto version = parse_major(trim(clause.substr(comparison.size())));
        if (!version || !contains(Strings{"==", "!=", ">=", ">", "<=", "<"}, comparison)) {
            throw bad_range(text);
        }
        range.clauses_.push_back({std::string(comparison), *version});
    }
    return range;
}

VersionRange VersionRange::exactly(int version) {
    VersionRange range;
    range.clauses_.push_back({"==", version});
    return range;
}

bool VersionRange::allows(int version) const {
    return std::ranges::all_of(clauses_, [version](const Clause& clause) {
        if (clause.comparison == "!=") {
            return version != clause.version;
        }
        const char* relation = version == clause.version  ? "="
                               : version < clause.version ? "<"
                                                          : ">";
        return contains(clause.comparison, relation);
    });
}

std::optional<int> VersionRange::exact() const {
    if (clauses_.size() == 1 && clauses_[0].comparison == "==") {
        return clauses_[0].version;
    }
    return std::nullopt;
}

std::string VersionRange::to_string() const {
    if (const auto version = exact()) {
        return std::to_string(*version);
    }
    Strings parts;
    for (const Clause& clause : clauses_) {
        parts.push_back(fmt::format("{}{}", clause.comparison, clause.version));
    }
    return parts.empty() ? "*" : join(parts, ",");
}

std::string Requirement::to_string() const {
    if (revision) {
        return fmt::format("{}@rev:{}", repo.to_string(), *revision);
    }
    return versions.is_any() ? repo.to_string()
                             : fmt::format("{}@{}", repo.to_string(), versions.to_string());
}

Spec Spec::parse(std::string_view text) {
    if (text == "." || text == ".." || text.starts_with("./") || text.starts_with("../") ||
        text.starts_with('/')) {
        return {.name = std::string(text), .is_folder = true};
    }
    if (contains(text, "://")) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is a URL, not a kernel's id", text))
            .with_hint("write `owner/name`, and choose the hub with `--hub URL`");
    }
    const auto name_end = std::min(text.find_first_of("@<>=!~"), text.size());
    Spec spec{.name = std::string(trim(text.substr(0, name_end)))};
    if (contains(spec.name, "/")) {
        RepoId::parse(spec.name);
    } else if (!RepoId::is_valid_part(spec.name)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` does not name a kernel", text))
            .with_note(
                "a spec is `[owner/]name`, then `@2`, `@>=2,<4` or `@rev:BRANCH`; a folder starts "
                "with `./`");
    }
    std::string_view wanted = text.substr(name_end);
    if (wanted.starts_with("@rev:")) {
        spec.revision = trim(wanted.substr(std::string_view("@rev:").size()));
        require_valid_revision(*spec.revision);
    } else if (!wanted.empty()) {
        wanted.remove_prefix(wanted.starts_with('@') ? 1 : 0);
        spec.versions = VersionRange::parse(wanted);
    }
    return spec;
}

std::optional<int> version_of_branch(std::string_view branch) {
    const auto version = branch.starts_with('v') ? parse_major(branch.substr(1)) : std::nullopt;
    return version && branch_of_version(*version) == branch ? version : std::nullopt;
}

std::string branch_of_version(int version) {
    return fmt::format("v{}", version);
}

bool is_commit_id(std::string_view text) {
    return is_git_id(text);
}

void require_valid_revision(std::string_view text) {
    constexpr std::size_t longest = 255;
    if (text.size() > longest || !is_safe_relative_path(text) ||
        text.find_first_of(" ~^:?*[") != std::string_view::npos || text.starts_with('.') ||
        text.starts_with('-') || text.ends_with('.') || text.ends_with(".lock") ||
        contains(text, "..") || contains(text, "/.") || contains(text, "@{")) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is not the name of a branch, tag or commit", text));
    }
}

}  // namespace khub
