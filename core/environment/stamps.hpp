#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/files.hpp"

namespace khub {

/// A record of some files' sizes and times, or of their absence.
///
/// A Torch kernel depends on about a hundred libraries, and every run checks them for every kernel.
/// So the stamps are never parsed, and stay in their stored form: `SIZE TIME PATH` or `- - PATH`,
/// each ended by a NUL.
class Stamps {
public:
    Stamps() = default;
    /// Takes a stored `text()` and `checksum()`. If they do not match, `first_changed` reports
    /// `origin`.
    Stamps(std::string text, std::string_view checksum, const fs::path& origin);

    /// Stamps these files as they are now, ignoring duplicates.
    static Stamps of(const std::vector<fs::path>& files);

    /// Stamps the file as it is now, unless it already has a stamp.
    void add(const fs::path& file);
    /// The first file that no longer matches its stamp, if any.
    [[nodiscard]] std::optional<std::string> first_changed() const;

    [[nodiscard]] std::vector<fs::path> paths() const;
    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] std::string checksum() const;
    friend bool operator==(const Stamps&, const Stamps&) = default;

private:
    std::string text_;
};

/// Checks stamps during one run, looking at each file once. Any thread may ask.
class StampChecker {
public:
    [[nodiscard]] bool are_current(const Stamps& stamps);

private:
    std::mutex mutex_;
    /// The texts of the whole lists, and of the single entries, that were found to be current.
    std::unordered_set<std::string> current_;
};

}  // namespace khub
