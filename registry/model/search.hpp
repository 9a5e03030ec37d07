#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "model/kernels.hpp"

namespace khub::registry {

/// Which repositories a caller may know of.
struct Visibility {
    bool public_repos = true;
    /// The namespaces whose private repositories count too; nothing stands for all.
    std::optional<Strings> namespaces = Strings();

    /// A condition on the table `repos`, whose values are added to `parameters`.
    [[nodiscard]] std::string condition(Row& parameters) const;
};

struct SearchQuery {
    enum class Order { name, modified, created };

    std::string type = "kernel";
    Visibility visibility;
    /// Each must occur in the id; with `in_text`, or else in the summary or an operation's name.
    Strings words;
    bool in_text = false;
    std::string owner;
    std::string backend;
    /// If given, a repository needs one of them. See `SearchIndex::device_codes`.
    std::optional<Strings> device_codes;
    /// A repository needs an operation whose name contains this, or else must be one of
    /// `also_offering`, by its id in lower case.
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
/// A change only marks its repository; the index is brought up to date afterwards, at the latest
/// by the next search. So a publish never waits for it, and a crash cannot leave it stale.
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

/// Has the repository indexed again, since more of its files can be read.
void mark_for_indexing(Sql& sql, const std::string& repo_id);

}  // namespace khub::registry
