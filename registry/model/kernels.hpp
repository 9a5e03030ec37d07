#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/history.hpp"
#include "storage/storage.hpp"

namespace khub::registry {

inline constexpr std::size_t max_card_bytes = std::size_t{1} << 20;
/// A release's builds beyond this many are served, but not shown or searched.
inline constexpr std::size_t max_described_builds = 512;

/// What a build's `metadata.json` says, without its long digest.
struct BuildFacts {
    BuildNeeds needs;
    std::string license;
    /// From `khub.operations`: each name, and its Torch schema.
    std::vector<std::pair<std::string, std::string>> operations;
    /// Why the file could not be read, if so.
    std::string problem;
    /// The fault is in the file, and not in getting it.
    bool is_malformed = false;
};

/// A folder under `build/`.
struct PublishedBuild {
    std::string variant;
    std::uint64_t size = 0;
    BuildFacts facts;
};

/// The major versions that have a branch, highest first.
std::vector<int> versions_of(const Repo& repo);
/// The branches of those versions, or `main` if there are none.
Strings release_branches(const Repo& repo);

/// A README, taken apart.
struct Card {
    /// The text after the YAML header.
    std::string markdown;
    /// Its first paragraph of prose, shortened.
    std::string summary;

    static Card parse(std::string_view readme);
};

/// Reads a repository's files as a kernel's.
class KernelReader {
public:
    /// Gives a file's bytes, unless it is over the limit or out of reach.
    using Read = std::function<std::optional<std::string>(const RepoFile&, std::size_t limit)>;

    std::vector<PublishedBuild> builds(const Tree& tree, const Read& read);

private:
    BuildFacts facts_of(const RepoFile& metadata, const Read& read);

    Cache<BuildFacts> cache_{std::size_t{8} << 20};
};

}  // namespace khub::registry
