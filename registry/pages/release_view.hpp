#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/call.hpp"
#include "format/advisories.hpp"

namespace khub::registry {

/// A build, with all that a page says of it.
struct BuildView {
    Build build;
    BuildFacts facts;
    std::optional<Yank> yank;
};

struct Signature {
    /// `unsigned`, `verified`, `unchecked` or `invalid`.
    std::string state;
    std::string detail;
};

/// Reads one commit of a kernel for a page. On a mirror it fetches the small files that it needs.
class ReleaseView {
public:
    ReleaseView(Registry& registry, const Repo& repo, std::string_view revision);

    [[nodiscard]] const Snapshot& snapshot() const { return *snapshot_; }
    /// Nothing if the file is absent, too large, or not to be had from upstream just now.
    [[nodiscard]] std::optional<std::string> read(std::string_view path, std::size_t limit) const;

    [[nodiscard]] std::vector<BuildView> builds(const Advisories& advisories) const;
    /// A keyless signature is verified. One made with a key cannot be, since only clients have it.
    [[nodiscard]] Signature signature(const std::string& variant) const;

private:
    Registry& registry_;
    const Repo& repo_;
    std::shared_ptr<const Snapshot> snapshot_;
};

/// A table for the template, with a row per framework version and a column per backend and
/// toolkit. Each cell lists the platforms that are built.
Value build_grid(const std::vector<BuildView>& builds);

}  // namespace khub::registry
