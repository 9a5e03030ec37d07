#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace khub {

/// The files and variables that a program sees: this machine's, or those of an image whose root
/// file system lies in a folder.
///
/// A *place* is a file's path on this machine. For an image, it starts with the image's folder.
class Root {
public:
    using Variables = std::map<std::string, std::string, std::less<>>;

    /// This machine, with khub's own variables.
    Root() = default;
    /// `folder` must exist.
    Root(const fs::path& folder, Variables variables);

    [[nodiscard]] bool is_foreign() const { return !folder_.empty(); }

    /// Converts a path as the program sees it to a place. In an image, relative paths start at `/`.
    [[nodiscard]] fs::path place_of(const fs::path& path) const;
    /// Turns the places in a text back into the program's paths.
    [[nodiscard]] std::string spell(std::string_view text) const;

    /// Resolves symlinks and `..` in as much of `place` as exists. In an image, an absolute symlink
    /// restarts at the image's root, and `..` stops there. Empty for a loop of symlinks.
    [[nodiscard]] fs::path resolve(const fs::path& place) const;
    /// The path to open for `place`. Opening `place` directly could follow a symlink out of the
    /// image.
    [[nodiscard]] fs::path follow(const fs::path& place) const {
        return is_foreign() ? resolve(place) : place;
    }
    [[nodiscard]] bool has_file(const fs::path& place) const { return is_file(follow(place)); }
    [[nodiscard]] bool has_folder(const fs::path& place) const { return is_folder(follow(place)); }
    [[nodiscard]] Strings list(const fs::path& place) const { return list_folder(follow(place)); }
    /// Returns nothing unless `place` is a regular file, since opening a named pipe could block.
    [[nodiscard]] std::optional<std::string> read(const fs::path& place,
                                                  std::size_t limit = max_read_bytes) const;

    /// An empty variable counts as unset.
    [[nodiscard]] std::optional<std::string> variable(const char* name) const;

private:
    /// Without a final slash; empty for this machine.
    std::string folder_;
    Variables variables_;
};

}  // namespace khub
