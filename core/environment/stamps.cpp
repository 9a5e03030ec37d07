#include "environment/stamps.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/encoding.hpp"

namespace khub {
namespace {

std::string entry_for(const fs::path& file) {
    const auto stamp = stamp_of(file, true);
    return stamp ? fmt::format("{} {} {}", stamp->size, stamp->modified_ns, file.native())
                 : "- - " + file.native();
}

std::string_view path_in(std::string_view entry) {
    return entry.substr(entry.find(' ', entry.find(' ') + 1) + 1);
}

bool is_current(std::string_view entry) {
    return entry_for(path_in(entry)) == entry;
}

template <typename Test>
std::optional<std::string_view> find_entry(std::string_view text, const Test& test) {
    while (!text.empty()) {
        const std::string_view entry = text.substr(0, text.find('\0'));
        if (test(entry)) {
            return entry;
        }
        text.remove_prefix(std::min(entry.size() + 1, text.size()));
    }
    return std::nullopt;
}

}  // namespace

Stamps::Stamps(std::string text, std::string_view checksum, const fs::path& origin)
    : text_(quick_hash_hex(text) == checksum ? std::move(text) : "? ? " + origin.native() + '\0') {}

Stamps Stamps::of(const std::vector<fs::path>& files) {
    Stamps stamps;
    std::unordered_set<std::string_view> seen;
    for (const fs::path& file : files) {
        if (seen.insert(file.native()).second) {
            stamps.text_.append(entry_for(file)).push_back('\0');
        }
    }
    return stamps;
}

std::vector<fs::path> Stamps::paths() const {
    std::vector<fs::path> files;
    find_entry(text_, [&](std::string_view entry) {
        files.emplace_back(path_in(entry));
        return false;
    });
    return files;
}

std::string Stamps::checksum() const {
    return quick_hash_hex(text_);
}

void Stamps::add(const fs::path& file) {
    if (!find_entry(text_,
                    [&](std::string_view entry) { return path_in(entry) == file.native(); })) {
        text_.append(entry_for(file)).push_back('\0');
    }
}

std::optional<std::string> Stamps::first_changed() const {
    const auto entry = find_entry(text_, [](std::string_view one) { return !is_current(one); });
    return entry ? std::optional<std::string>(path_in(*entry)) : std::nullopt;
}

bool StampChecker::are_current(const Stamps& stamps) {
    const std::scoped_lock lock(mutex_);
    if (current_.contains(stamps.text())) {
        return true;
    }
    const auto changed = find_entry(stamps.text(), [this](std::string_view entry) {
        const auto [place, is_new] = current_.emplace(entry);
        if (is_new && !is_current(entry)) {
            current_.erase(place);
            return true;
        }
        return false;
    });
    if (!changed) {
        current_.insert(stamps.text());
    }
    return !changed;
}

}  // namespace khub
