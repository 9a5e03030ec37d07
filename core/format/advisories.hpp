#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/release.hpp"

namespace khub {

/// It lies in the root of a repository, on this branch.
inline constexpr std::string_view advisories_file = "khub-advisories.json";
inline constexpr std::string_view advisories_branch = "main";
inline constexpr std::size_t max_advisories_bytes = std::size_t{4} << 20;

/// One build that its publisher withdrew.
struct Yank {
    std::string commit;
    std::string variant;
    /// `Build::files_hash`. With it the yank follows the build into every commit that carries the
    /// same files, such as a later one that only adds other variants.
    std::string files_hash;
    std::string reason;
    /// A commit whose build of this variant is good.
    std::optional<std::string> use;

    /// "yanked: REASON; the last good build is `acme/gelu@rev:COMMIT`".
    [[nodiscard]] std::string describe(const RepoId& repo) const;
    friend bool operator==(const Yank&, const Yank&) = default;
};

/// A repository's `khub-advisories.json`.
struct Advisories {
    std::vector<Yank> yanks;

    /// Throws `Errc::invalid_input`, also for a newer format. `origin` names the text.
    static Advisories parse(std::string_view text, std::string_view origin);
    [[nodiscard]] std::string to_text() const;

    /// nullptr unless the build is yanked. Reads its variant and its files hash, which should be
    /// known: without it only the commit that was named in the yank matches.
    [[nodiscard]] const Yank* find(std::string_view commit, const Build& build) const;

    friend bool operator==(const Advisories&, const Advisories&) = default;
};

}  // namespace khub
