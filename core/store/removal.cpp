#include "store/removal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "store/claim.hpp"
#include "store/uses.hpp"
#include "store/work_folder.hpp"

namespace khub {
namespace {

/// Calls `visit` for each entry below `root` that is not a folder, and follows no symlink.
void walk(const fs::path& root, const std::function<void(const fs::path&, bool is_link)>& visit) {
    for (const std::string& name : list_folder(root)) {
        std::error_code ignored;
        const fs::file_status status = fs::symlink_status(root / name, ignored);
        if (fs::is_directory(status)) {
            walk(root / name, visit);
        } else {
            visit(root / name, fs::is_symlink(status));
        }
    }
}

void remove_folder(const RepoLayout& layout, const BuildKey& key, const fs::path& folder) {
    // Renamed out first: offline `kernels` would load from a half-empty folder.
    if (path_exists(folder)) {
        const fs::path doomed = layout.own() / (std::string(temporary_prefix) + random_hex(8));
        rename_path(folder, doomed);
        sync_folder(folder.parent_path());
        remove_tree(doomed);
    }
    const fs::path snapshot = layout.snapshots() / key.commit;
    rmdir(folder.parent_path().c_str());
    rmdir(snapshot.c_str());
    if (!path_exists(snapshot)) {
        walk(layout.refs(), [&](const fs::path& ref, bool) {
            if (read_file_if_exists(ref) == key.commit) {
                remove_tree(ref);
            }
        });
    }
}

std::set<std::string> linked_blobs(const RepoLayout& layout, const Strings& leaving) {
    std::set<std::string> ids;
    walk(layout.snapshots(), [&](const fs::path& path, bool is_link) {
        const auto holds_it = [&](const std::string& top) {
            return path.native().starts_with(top);
        };
        if (is_link && std::none_of(leaving.begin(), leaving.end(), holds_it)) {
            std::error_code ignored;
            ids.insert(fs::read_symlink(path, ignored).filename());
        }
    });
    return ids;
}

/// Failing to is no reason to stop: the disk may be full, and more may be freed.
void shrink_claim(const Store& store, const Claim& rest) {
    try {
        replace_file(rest.file, rest.to_text());
    } catch (const Error& error) {
        store.reporter().detail(error.message());
    }
}

/// Frees the blobs that nothing links to, and shrinks each claim to what is left of it.
std::uint64_t release_claims(const Store& store, const RepoLayout& layout,
                             const std::vector<Claim>& claims, const Strings& leaving,
                             bool dry_run) {
    // A staging may be about to link to any of them.
    const std::vector<fs::path> stagings = work_folders(layout);
    if (std::any_of(stagings.begin(), stagings.end(), is_work_folder_alive)) {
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

}  // namespace

bool holds_foreign_file(const Store& store, const BuildKey& key) {
    const fs::path folder = store.build_folder(key);
    std::optional<fs::path> foreign;
    // khub puts only symlinks there.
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

std::uint64_t remove_builds(const Store& store, const RepoId& repo,
                            const std::set<BuildKey>& builds, bool dry_run) {
    const RepoLayout layout(store, repo);
    const std::vector<Claim> claims = read_claims(layout, repo);
    Strings leaving;
    for (const BuildKey& key : builds) {
        const bool is_ours = std::any_of(claims.begin(), claims.end(), [&](const Claim& claim) {
            return claim.folder && claim.key == key;
        });
        if (!dry_run) {
            remove_tree(layout.receipt(key));
        }
        if (is_ours && !holds_foreign_file(store, key)) {
            const fs::path folder = store.build_folder(key);
            leaving.push_back(folder.native() + "/");
            if (!dry_run) {
                remove_folder(layout, key, folder);
            }
        }
    }
    return release_claims(store, layout, claims, leaving, dry_run);
}

std::uint64_t Store::remove(const BuildKey& key) const {
    const RepoLayout layout(*this, key.repo);
    const auto lock = FileLock::acquire(layout.change_lock(), std::chrono::seconds(30));
    const std::uint64_t freed = remove_builds(*this, key.repo, {key}, false);
    for (const UseRecord& record : read_use_records(layout, key.repo)) {
        if (record.key == key && !record.is_pending()) {
            remove_tree(record.file);
        }
    }
    layout.prune();
    return freed;
}

}  // namespace khub
