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
/// A *place* is where a file lies on this machine, so in an image it starts with that folder.
class Root {
public:
    using Variables = std::map<std::string, std::string, std::less<>>;

    /// This machine, with khub's own variables.
    Root() = default;
    /// `folder` must exist.
    Root(const fs::path& folder, Variables variables);

    [[nodiscard]] bool is_foreign() const { return !folder_.empty(); }

    /// The place of a path as the program spells it. In an image, a relative one starts at `/`.
    [[nodiscard]] fs::path place_of(const fs::path& path) const;
    /// Turns the places in a text back into the program's paths.
    [[nodiscard]] std::string spell(std::string_view text) const;

    /// Resolves symlinks and `..` in as much of `place` as exists. In an image, an absolute link
    /// starts again at its root and `..` stops there. Empty for a loop of links.
    [[nodiscard]] fs::path resolve(const fs::path& place) const;
    /// What to open for `place`, since the system would follow an image's links out of it.
    [[nodiscard]] fs::path follow(const fs::path& place) const {
        return is_foreign() ? resolve(place) : place;
    }
    [[nodiscard]] bool has_file(const fs::path& place) const { return is_file(follow(place)); }
    [[nodiscard]] bool has_folder(const fs::path& place) const { return is_folder(follow(place)); }
    [[nodiscard]] Strings list(const fs::path& place) const { return list_folder(follow(place)); }
    /// Nothing unless it is a plain file: opening a named pipe would wait for ever.
    [[nodiscard]] std::optional<std::string> read(const fs::path& place,
                                                  std::size_t limit = max_read_bytes) const;

    /// An empty one counts as unset.
    [[nodiscard]] std::optional<std::string> variable(const char* name) const;

private:
    /// Without a final slash; empty for this machine.
    std::string folder_;
    Variables variables_;
};

}  // namespace khub
