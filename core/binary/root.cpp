#include "binary/root.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/process.hpp"

namespace khub {
namespace {

/// The same limit as Linux has.
constexpr int max_symlink_hops = 40;

}  // namespace

Root::Root(const fs::path& folder, Variables variables)
    : folder_(fs::canonical(folder)), variables_(std::move(variables)) {
    if (folder_ == "/") {
        folder_.clear();
    }
}

fs::path Root::place_of(const fs::path& path) const {
    return is_foreign() ? fs::path(folder_) / path.relative_path() : path;
}

std::string Root::spell(std::string_view text) const {
    if (!is_foreign()) {
        return std::string(text);
    }
    return text == folder_ ? "/" : replace_all(text, folder_ + "/", "/");
}

fs::path Root::resolve(const fs::path& place) const {
    if (!is_foreign()) {
        std::error_code ignored;
        return fs::weakly_canonical(place, ignored);
    }
    std::string rest = place.native() + "/";
    if (rest.starts_with(folder_ + "/")) {
        rest.erase(0, folder_.size());
    }
    std::string reached = folder_;
    std::array<char, PATH_MAX> target{};
    int hops = 0;
    for (std::size_t at = 0; at < rest.size();) {
        const std::size_t end = rest.find('/', at);
        const std::string_view part = std::string_view(rest).substr(at, end - at);
        at = end + 1;
        if (part == "..") {
            reached.resize(std::max(reached.rfind('/'), folder_.size()));
        }
        if (part.empty() || part == "." || part == "..") {
            continue;
        }
        const std::size_t parent = reached.size();
        reached.append("/").append(part);
        const ssize_t size = readlink(reached.c_str(), target.data(), target.size());
        if (size <= 0) {
            continue;
        }
        if (++hops > max_symlink_hops) {
            return {};
        }
        reached.resize(target[0] == '/' ? folder_.size() : parent);
        rest = std::string(target.data(), static_cast<std::size_t>(size)) + "/" + rest.substr(at);
        at = 0;
    }
    return reached;
}

std::optional<std::string> Root::read(const fs::path& place, std::size_t limit) const {
    const fs::path file = follow(place);
    return is_file(file) ? read_file_if_exists(file, limit) : std::nullopt;
}

std::optional<std::string> Root::variable(const char* name) const {
    if (!is_foreign()) {
        return get_nonempty_variable(name);
    }
    const auto found = variables_.find(name);
    return found == variables_.end() || found->second.empty() ? std::nullopt
                                                              : std::optional(found->second);
}

}  // namespace khub
