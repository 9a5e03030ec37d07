#include "store/collection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/liveness.hpp"
#include "store/bundle.hpp"
#include "store/claim.hpp"
#include "store/removal.hpp"
#include "store/uses.hpp"
#include "store/work_folder.hpp"

namespace khub {
namespace {

constexpr auto lock_patience = std::chrono::seconds(10);

/// What removing a folder frees: not symlinks, and not files with another name elsewhere.
std::uint64_t own_bytes(const fs::path& folder) {
    std::uint64_t bytes = 0;
    std::error_code problem;
    std::error_code ignored;
    for (fs::recursive_directory_iterator entry(folder, problem), end; !problem && entry != end;
         entry.increment(problem)) {
        if (fs::is_regular_file(entry->symlink_status(ignored)) &&
            entry->hard_link_count(ignored) == 1) {
            bytes += stamp_of(entry->path()).value_or(FileStamp()).size;
        }
    }
    return bytes;
}

class RepoCollector {
public:
    RepoCollector(const Store& store, const RepoId& repo, const CollectionOptions& options,
                  Collection& result)
        : store_(store), repo_(repo), layout_(store, repo), options_(options), result_(result) {}

    void run() {
        std::optional<FileLock> lock;
        if (!options_.dry_run) {
            lock = FileLock::acquire(layout_.change_lock(), lock_patience);
            if (!lock && lock_state(layout_.change_lock()) == LockState::held) {
                store_.reporter().note(fmt::format(
                    "skipping `{}`, which another process is changing", repo_.to_string()));
                return;
            }
        }
        sweep_leftovers();
        result_.bytes_freed += remove_builds(store_, repo_, unused_builds(), options_.dry_run);
        if (!options_.dry_run) {
            forget_ended_uses();
            if (list_folder(layout_.receipts()).empty() && list_folder(layout_.uses()).empty()) {
                remove_tree(layout_.side_files());
            }
            layout_.prune();
        }
    }

private:
    [[nodiscard]] bool holds(const UseRecord& record) const {
        // In this order: a process writes the witness before it ends.
        return record.is_pending() || record.is_witnessed(!options_.forget_other_hosts);
    }

    [[nodiscard]] std::set<BuildKey> used_builds() const {
        std::set<BuildKey> used;
        for (const UseRecord& record : read_use_records(layout_, repo_)) {
            if (holds(record)) {
                used.insert(record.key);
            }
        }
        return used;
    }

    std::set<BuildKey> unused_builds() {
        std::map<BuildKey, std::optional<Receipt>> builds;
        for (Receipt& receipt : store_.receipts(repo_)) {
            builds.emplace(BuildKey{repo_, receipt.commit, receipt.build.variant},
                           std::move(receipt));
        }
        std::set<BuildKey> being_placed;
        std::set<BuildKey> made_by_khub;
        for (const Claim& claim : read_claims(layout_, repo_)) {
            builds.emplace(claim.key, std::nullopt);
            if (claim.folder) {
                made_by_khub.insert(claim.key);
            }
            if (claim.process != process_mark() && may_be_running(claim.process, claim.file)) {
                being_placed.insert(claim.key);
            }
        }
        const std::set<BuildKey> used = used_builds();
        std::set<BuildKey> unused;
        for (const auto& [key, receipt] : builds) {
            if (used.contains(key) || being_placed.contains(key) ||
                (made_by_khub.contains(key) && holds_foreign_file(store_, key)) ||
                is_taken_up(key, receipt)) {
                result_.kept += receipt ? 1 : 0;
                continue;
            }
            unused.insert(key);
            if (made_by_khub.contains(key) && (receipt || path_exists(store_.build_folder(key)))) {
                result_.removed.push_back(key);
            }
        }
        return unused;
    }

    /// An install records its use and then looks for the receipt, with no lock. So this removes the
    /// receipt and then looks for uses again: one of the two sees what the other did.
    bool is_taken_up(const BuildKey& key, const std::optional<Receipt>& receipt) const {
        if (options_.dry_run || !receipt) {
            return false;
        }
        remove_tree(layout_.receipt(key));
        if (used_builds().contains(key)) {
            replace_file(layout_.receipt(key), receipt->to_text());
            return true;
        }
        return false;
    }

    void sweep_leftovers() {
        std::vector<fs::path> leftovers = work_folders(layout_);
        std::erase_if(leftovers, is_work_folder_alive);
        result_.leftovers += leftovers.size();
        for (const fs::path& folder : {layout_.own(), layout_.receipts(), layout_.claims(),
                                       layout_.uses(), layout_.side_files(), layout_.refs()}) {
            for (const std::string& name : list_folder(folder)) {
                // A file here may be one that a process is about to rename.
                if (name.starts_with(temporary_prefix) &&
                    (folder == layout_.own() || is_abandoned_temporary(folder / name))) {
                    leftovers.push_back(folder / name);
                }
            }
        }
        for (const fs::path& leftover : leftovers) {
            result_.bytes_freed += own_bytes(leftover);
            if (!options_.dry_run) {
                remove_tree(leftover);
            }
        }
    }

    void forget_ended_uses() const {
        for (const UseRecord& record : read_use_records(layout_, repo_)) {
            const auto stamp = stamp_of(record.file);
            if (!holds(record) && stamp_of(record.file) == stamp) {
                remove_tree(record.file);
            }
        }
    }

    const Store& store_;
    const RepoId& repo_;
    const RepoLayout layout_;
    const CollectionOptions& options_;
    Collection& result_;
};

void sweep_killed_imports(const Store& store, const CollectionOptions& options,
                          Collection& result) {
    const fs::path folder = store.root() / bundle_scratch_folder;
    const Strings names = list_folder(folder);
    const auto alone =
        names.empty() ? std::nullopt : FileLock::acquire(folder.native() + ".lock", {});
    for (const std::string& name : names) {
        // Locks may lie, so the name must agree that its process has ended.
        if (alone && is_abandoned_temporary(folder / name)) {
            ++result.leftovers;
            result.bytes_freed += own_bytes(folder / name);
            if (!options.dry_run) {
                remove_tree(folder / name);
            }
        }
    }
}

}  // namespace

Collection collect_garbage(const Store& store, const CollectionOptions& options) {
    Collection result;
    sweep_killed_imports(store, options, result);
    for (const RepoId& repo : store.repos()) {
        if (is_folder(RepoLayout(store, repo).own())) {
            RepoCollector(store, repo, options, result).run();
        }
    }
    return result;
}

}  // namespace khub
