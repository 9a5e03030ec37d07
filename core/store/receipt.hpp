#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "format/release.hpp"

namespace khub {

inline constexpr int receipt_format = 1;

/// Names one build in the store.
struct BuildKey {
    RepoId repo;
    std::string commit;
    std::string variant;

    friend auto operator<=>(const BuildKey&, const BuildKey&) = default;
};

/// A file as it was when khub last hashed it.
struct StoredFile {
    std::string sha256;
    FileStamp stamp;

    friend bool operator==(const StoredFile&, const StoredFile&) = default;
};

/// The record that a build was verified and is complete. It does not say whether the build fits a
/// machine, because different machines may share the cache.
struct Receipt {
    RepoId repo;
    std::optional<int> version;
    std::string revision;
    std::string commit;
    /// The endpoint that the build came from; empty for a local folder.
    std::string hub;
    /// `build.files` is sorted by path.
    Build build;
    /// One for each of `build.files`.
    std::vector<StoredFile> stored;

    /// Throws `Errc::invalid_input`, or `Errc::failure` for a newer format.
    static Receipt parse(std::string_view text, std::string_view origin);
    [[nodiscard]] std::string to_text() const;

    [[nodiscard]] BuildKey key() const { return {repo, commit, build.variant}; }
    friend bool operator==(const Receipt&, const Receipt&) = default;
};

}  // namespace khub
