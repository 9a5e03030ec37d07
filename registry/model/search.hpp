#pragma once

#include <functional>
#include <mutex>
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
    /// Why the file could not be read; empty if it was read.
    std::string problem;
    /// Whether the file itself is invalid, and not just unavailable.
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
/// The branches of the major versions, or `main` if there are no versions.
Strings release_branches(const Repo& repo);

/// A parsed README.
struct Card {
    /// The text after the YAML header.
    std::string markdown;
    /// Its first paragraph of prose, shortened.
    std::string summary;

    static Card parse(std::string_view readme);
};

/// Reads a kernel's builds from a repository's files.
class KernelReader {
public:
    /// Returns a file's bytes, or nothing if the file is over the limit or unavailable.
    using Read = std::function<std::optional<std::string>(const RepoFile&, std::size_t limit)>;

    std::vector<PublishedBuild> builds(const Tree& tree, const Read& read);

private:
    BuildFacts facts_of(const RepoFile& metadata, const Read& read);

    Cache<BuildFacts> cache_{std::size_t{8} << 20};
};

/// Which repositories a caller may know of.
struct Visibility {
    bool public_repos = true;
    /// The namespaces whose private repositories are visible too; `nullopt` means all namespaces.
    std::optional<Strings> namespaces = Strings();

    /// An SQL condition on the table `repos`. Its values are appended to `parameters`.
    [[nodiscard]] std::string condition(Row& parameters) const;
};

struct SearchQuery {
    enum class Order { name, modified, created };

    std::string type = "kernel";
    Visibility visibility;
    /// Each word must occur in the id or, with `in_text`, in the summary or an operation's name.
    Strings words;
    bool in_text = false;
    std::string owner;
    std::string backend;
    /// If set, a repository must have one of these codes. See `SearchIndex::device_codes`.
    std::optional<Strings> device_codes;
    /// A repository must have an operation whose name contains this text, or have its lower-case id
    /// in `also_offering`.
    std::string operation;
    Strings also_offering;
    Order order = Order::name;
    bool descending = false;
    std::size_t skip = 0;
    std::size_t count = 0;
};

struct SearchHit {
    RepoName name;
    bool is_private = false;
    Value upstream_info;
    Timestamp created_at = 0;
    Timestamp modified_at = 0;
    std::string summary;
    Strings backends;
    /// The head of `main`.
    std::string commit;
};

/// Finds repositories by what their cards and builds say.
///
/// A change only marks its repository for indexing, which happens later, at the latest on the next
/// search. So a publish never waits for the index, and a crash cannot leave the index stale.
class SearchIndex {
public:
    SearchIndex(Storage& storage, History& history, KernelReader& kernels)
        : storage_(storage), history_(history), kernels_(kernels) {}

    void catch_up();
    std::vector<SearchHit> search(const SearchQuery& query);
    /// Each `BACKEND:ARCH` that some build has; the architecture is empty where none is stated.
    Strings device_codes();

private:
    struct Entry;

    Entry describe(const Repo& repo);
    void save(const Repo& repo, const Entry& entry);

    Storage& storage_;
    History& history_;
    KernelReader& kernels_;
    std::mutex indexing_;
};

/// Marks the repository to be indexed again, for when more of its files have become readable.
void mark_for_indexing(Sql& sql, const std::string& repo_id);

}  // namespace khub::registry
