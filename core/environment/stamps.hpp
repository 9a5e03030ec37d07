#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/files.hpp"

namespace khub {

/// The sizes and times that some files had, or that they were absent.
///
/// A Torch kernel rests on a hundred libraries, and every run checks them for every kernel. So they
/// stay as they are stored: `SIZE TIME PATH` or `- - PATH`, each ended by a NUL.
class Stamps {
public:
    Stamps() = default;
    /// From a stored `text()` and `checksum()`. If those disagree, `origin` counts as changed.
    Stamps(std::string text, std::string_view checksum, const fs::path& origin);

    /// All these files as they are now, each once.
    static Stamps of(const std::vector<fs::path>& files);

    /// Notes the file as it is now, unless that is noted already.
    void add(const fs::path& file);
    /// A file that is no longer as it was.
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
    /// Whole lists, and their entries.
    std::unordered_set<std::string> current_;
};

}  // namespace khub
