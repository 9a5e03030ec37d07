#pragma once

#include <vector>

#include "store/layout.hpp"

namespace khub {

/// The record of what khub added to a repository's folder for one build, which is all that it will
/// ever delete there. It is durable before any of that appears, and it outlives the build while
/// another uses its blobs.
struct Claim {
    BuildKey key;
    /// Whether khub made the build's folder.
    bool folder = false;
    Strings blobs;
    std::string process;
    /// Where it was read.
    fs::path file;

    [[nodiscard]] std::string to_text() const;
};

/// Leaves out those that are damaged: what they named then counts as another program's.
std::vector<Claim> read_claims(const RepoLayout& layout, const RepoId& repo);

}  // namespace khub
