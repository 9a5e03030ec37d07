#include "format/repo_id.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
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
           !text.ends_with(".git") && std::all_of(text.begin(), text.end(), [](char letter) {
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

}  // namespace khub
