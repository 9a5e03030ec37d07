#include "store/collection.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/file_lock.hpp"
#include "store/bundle.hpp"
#include "store/placement.hpp"
#include "store/uses.hpp"
#include "store/work_folder.hpp"

namespace khub {
namespace {

constexpr auto lock_patience = std::chrono::seconds(10);

/// Calls `visit` for each entry below `root` that is not a folder, and follows no symlink.
void walk(const fs::path& root, const std::function<void(const fs::path&, bool is_link)>& visit,
          const std::set<fs::path>& skipped = {}) {
    for (const std::string& name : list_folder(root)) {
        std::error_code ignored;
        const fs::file_status status = fs::symlink_status(root / name, ignored);
        if (!fs::is_directory(status)) {
            visit(root / name, fs::is_symlink(status));
        } else if (!skipped.contains(root / name)) {
            walk(root / name, visit, skipped);
        }
    }
}

/// Maps a commit to the ref files that point at it.
using RefsByCommit = std::map<std::string, std::vector<fs::path>>;

RefsByCommit read_refs(const RepoLayout& layout) {
    RefsByCommit refs;
    walk(layout.refs(), [&](const fs::path& ref, bool) {
        refs[read_file_if_exists(ref).value_or("")].push_back(ref);
    });
    return refs;
}

void remove_folder(const RepoLayout& layout, const BuildKey& key, const fs::path& folder,
                   const std::vector<fs::path>& refs) {
    // Rename the folder away before deleting it, or offline `kernels` could load a half-deleted
    // build.
    if (path_exists(folder)) {
        const fs::path doomed = layout.own() / (std::string(temporary_prefix) + random_hex(8));
        rename_path(folder, doomed);
        sync_folder(folder.parent_path());
        remove_tree(doomed);
    }
    const fs::path snapshot = layout.snapshots() / key.commit;
    rmdir(folder.parent_path().c_str());
    rmdir(snapshot.c_str());
    for (const fs::path& ref : path_exists(snapshot) ? std::vector<fs::path>() : refs) {
        if (read_file_if_exists(ref) == key.commit) {
            remove_tree(ref);
        }
    }
}

/// Removes the `khub-COMMIT` ref of each commit that has no receipt left and is not in `spared`.
void unpin(const RepoLayout& layout, std::set<std::string> spared) {
    const Strings refs = list_folder(layout.refs());
    for (const std::string& name : list_folder(layout.receipts())) {
        spared.insert(name.substr(0, name.find('-')));
    }
    for (const std::string& ref : refs) {
        const std::string commit = ref.starts_with(pin_prefix) ? ref.substr(pin_prefix.size()) : "";
        if (is_commit_id(commit) && !spared.contains(commit)) {
            remove_tree(layout.refs() / ref);
        }
    }
}

std::set<std::string> linked_blobs(const RepoLayout& layout, const std::set<fs::path>& leaving) {
    std::set<std::string> ids;
    const auto note = [&ids](const fs::path& path, bool is_link) {
        std::error_code ignored;
        if (is_link) {
            ids.insert(fs::read_symlink(path, ignored).filename());
        }
    };
    walk(layout.snapshots(), note, leaving);
    return ids;
}

/// Rewrites a claim. A failure is only logged, because the disk may be full and carrying on may
/// free more space.
void shrink_claim(const Store& store, const Claim& rest) {
    try {
        replace_file(rest.file, rest.to_text());
    } catch (const Error& error) {
        store.reporter().detail(error.message());
    }
}

/// Removes the claimed blobs that no symlink points to, and drops from each claim what no longer
/// exists. Returns the bytes freed.
std::uint64_t release_claims(const Store& store, const RepoLayout& layout,
                             const std::vector<Claim>& claims, const std::set<fs::path>& leaving,
                             bool dry_run) {
    // A running install may be about to make a symlink to any of these blobs.
    const std::vector<fs::path> stagings = work_folders(layout);
    if (std::ranges::any_of(stagings, is_work_folder_alive)) {
        return 0;
    }
    const std::set<std::string> linked = linked_blobs(layout, leaving);
    std::map<std::string, std::uint64_t> freed;
    for (const Claim& claim : claims) {
        Claim rest = claim;
        rest.folder = claim.folder && path_exists(store.build_folder(claim.key));
        std::erase_if(rest.blobs, [&](const std::string& id) {
            if (linked.contains(id)) {
                return false;
            }
            freed.emplace(id, stamp_of(layout.blobs() / id).value_or(FileStamp()).size);
            if (!dry_run) {
                remove_tree(layout.blobs() / id);
            }
            return true;
        });
        if (dry_run) {
            continue;
        }
        if (!rest.folder && rest.blobs.empty()) {
            remove_tree(claim.file);
        } else if (rest.folder != claim.folder || rest.blobs != claim.blobs) {
            shrink_claim(store, rest);
        }
    }
    std::uint64_t bytes = 0;
    for (const auto& [id, size] : freed) {
        bytes += size;
    }
    return bytes;
}

/// Whether a build's folder holds a file that is neither khub's nor Python's bytecode, and warns if
/// so. Such a folder must not be removed.
bool holds_foreign_file(const Store& store, const BuildKey& key) {
    const fs::path folder = store.build_folder(key);
    std::optional<fs::path> foreign;
    // khub puts only symlinks in a build's folder.
    walk(folder, [&](const fs::path& path, bool is_link) {
        if (!is_link && !is_bytecode(path.lexically_relative(folder).native())) {
            foreign = path;
        }
    });
    if (foreign) {
        store.reporter().warning(fmt::format("keeping a build of `{}`: khub did not put `{}` there",
                                             key.repo.to_string(), foreign->native()));
    }
    return foreign.has_value();
}

/// Removes builds of one repository, then every blob that khub added and no snapshot uses. Returns
/// the bytes freed. The caller holds the change lock, if that lock could be taken.
std::uint64_t remove_builds(const Store& store, const RepoId& repo,
                            const std::set<BuildKey>& builds, bool dry_run,
                            std::set<std::string> held_commits = {}) {
    const RepoLayout layout(store, repo);
    const std::vector<Claim> claims = read_claims(layout, repo);
    std::set<BuildKey> made_by_khub;
    for (const Claim& claim : claims) {
        if (claim.folder) {
            made_by_khub.insert(claim.key);
        }
    }
    std::set<fs::path> leaving;
    for (const BuildKey& key : builds) {
        if (!dry_run) {
            remove_tree(layout.receipt(key));
        }
        const fs::path folder = store.build_folder(key);
        if (is_held(folder)) {
            held_commits.insert(key.commit);
        } else if (made_by_khub.contains(key) && !holds_foreign_file(store, key)) {
            leaving.insert(folder);
        }
    }
    if (!dry_run) {
        // Remove refs before folders: Hugging Face's cache scanner reports a ref without a snapshot
        // as corrupt.
        unpin(layout, std::move(held_commits));
        RefsByCommit refs = leaving.empty() ? RefsByCommit() : read_refs(layout);
        for (const BuildKey& key : builds) {
            if (leaving.contains(store.build_folder(key))) {
                remove_folder(layout, key, store.build_folder(key), refs[key.commit]);
            }
        }
    }
    return release_claims(store, layout, claims, leaving, dry_run);
}

/// The bytes that removing a folder frees. Symlinks and files with other hard links do not count.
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
                  Witnesses& witnesses, Collection& result)
        : store_(store),
          repo_(repo),
          layout_(store, repo),
          options_(options),
          witnesses_(witnesses),
          result_(result) {}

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
        const std::set<BuildKey> unused = unused_builds();
        result_.bytes_freed +=
            remove_builds(store_, repo_, unused, options_.dry_run, held_commits_);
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
        // Check the process first. It writes the witness before it exits, so in the other order
        // both checks could miss a valid use.
        return record.is_pending() || record.is_witnessed(witnesses_, !options_.forget_other_hosts);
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
        const auto spare = [&](const std::function<bool(const BuildKey&)>& stays) {
            std::erase_if(builds, [&](const auto& build) {
                const bool is_spared = stays(build.first);
                result_.kept += is_spared && build.second ? 1 : 0;
                return is_spared;
            });
        };
        std::set<BuildKey> used = used_builds();
        spare([&](const BuildKey& key) {
            const bool is_running = is_held(store_.build_folder(key));
            if (is_running) {
                held_commits_.insert(key.commit);
            }
            return is_running || used.contains(key) || being_placed.contains(key) ||
                   (made_by_khub.contains(key) && holds_foreign_file(store_, key));
        });
        if (!options_.dry_run && !builds.empty()) {
            // An install records its use and then looks for the receipt, without a lock. So remove
            // the receipts first and then read the uses again: either the install misses the
            // receipt, or we see its use.
            for (const auto& [key, receipt] : builds) {
                remove_tree(layout_.receipt(key));
            }
            used = used_builds();
            for (const auto& [key, receipt] : builds) {
                if (receipt && used.contains(key)) {
                    replace_file(layout_.receipt(key), receipt->to_text());
                }
            }
            spare([&](const BuildKey& key) { return used.contains(key); });
        }
        std::set<BuildKey> unused;
        for (const auto& [key, receipt] : builds) {
            unused.insert(key);
            if (made_by_khub.contains(key) && (receipt || path_exists(store_.build_folder(key)))) {
                result_.removed.push_back(key);
            }
        }
        return unused;
    }

    void sweep_leftovers() {
        std::vector<fs::path> leftovers = work_folders(layout_);
        std::erase_if(leftovers, is_work_folder_alive);
        result_.leftovers += leftovers.size();
        for (const fs::path& folder : {layout_.own(), layout_.receipts(), layout_.claims(),
                                       layout_.uses(), layout_.side_files(), layout_.refs()}) {
            for (const std::string& name : list_folder(folder)) {
                // A running process may be about to rename its temporary file in one of the
                // subfolders.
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
    Witnesses& witnesses_;
    Collection& result_;
    std::set<std::string> held_commits_;
};

void sweep_killed_imports(const Store& store, const CollectionOptions& options,
                          Collection& result) {
    const fs::path folder = store.root() / bundle_scratch_folder;
    const Strings names = list_folder(folder);
    const auto alone =
        names.empty() ? std::nullopt : FileLock::acquire(folder.native() + ".lock", {});
    for (const std::string& name : names) {
        // File locks are unreliable on some file systems, so also check that the process in the
        // folder's name has ended.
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

std::uint64_t Store::remove(const RepoId& repo, const std::set<BuildKey>& builds) const {
    const RepoLayout layout(*this, repo);
    const auto lock = FileLock::acquire(layout.change_lock(), std::chrono::seconds(30));
    const std::uint64_t freed = remove_builds(*this, repo, builds, false);
    for (const UseRecord& record : read_use_records(layout, repo)) {
        if (builds.contains(record.key) && !record.is_pending()) {
            remove_tree(record.file);
        }
    }
    layout.prune();
    return freed;
}

Collection collect_garbage(const Store& store, const CollectionOptions& options) {
    Collection result;
    Witnesses witnesses;
    sweep_killed_imports(store, options, result);
    for (const RepoId& repo : store.repos()) {
        if (is_folder(RepoLayout(store, repo).own())) {
            RepoCollector(store, repo, options, witnesses, result).run();
        }
    }
    return result;
}

}  // namespace khub
