#pragma once

#include <vector>

#include "store/layout.hpp"

namespace khub {

/// A `BuildUse` as it lies in the cache.
struct UseRecord {
    fs::path file;
    BuildKey key;
    BuildUse use;
    std::string host;
    std::string process;

    /// Whether the witness names the build. One that cannot be looked at is given the benefit of
    /// the doubt: it is another user's, or it is absent here and was recorded on another host.
    [[nodiscard]] bool is_witnessed(bool trust_other_hosts = true) const;
    /// Whether another process recorded it and may not have written the witness yet.
    [[nodiscard]] bool is_pending() const;
};

std::vector<UseRecord> read_use_records(const RepoLayout& layout, const RepoId& repo);

std::string_view to_string(BuildUse::Kind kind);

}  // namespace khub
