#include "store/layout.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/atomic_file.hpp"
#include "format/fields.hpp"

namespace khub {

RepoLayout::RepoLayout(const Store& store, const RepoId& repo)
    : root(store.repo_folder(repo)), locks(store.root() / ".locks" / root.filename()) {}

fs::path RepoLayout::tree_file(std::string_view commit) const {
    return root / "trees" / fmt::format("{}.json", commit);
}

fs::path RepoLayout::receipt(const BuildKey& key) const {
    return receipts() / (record_name(key) + ".json");
}

fs::path RepoLayout::download_lock(std::string_view variant) const {
    return locks / fmt::format("khub-{}.lock", variant);
}

void RepoLayout::pin(const std::string& commit) const {
    const fs::path ref = refs() / (std::string(pin_prefix) + commit);
    if (!path_exists(ref) && is_folder(snapshots() / commit)) {
        write_if_allowed([&] { create_in(refs(), [&] { replace_file(ref, commit); }); });
    }
}

void RepoLayout::create_in(const fs::path& folder, const std::function<void()>& action) const {
    constexpr int attempts = 8;
    for (int attempt = 1;; ++attempt) {
        try {
            // Hugging Face's cache scanner reports a repository without `snapshots/` as corrupt.
            make_folders(snapshots());
            make_folders(folder);
            action();
            return;
        } catch (const Error& error) {
            const bool was_pruned = error.os_code() == ENOENT || error.os_code() == EEXIST;
            if (!was_pruned || attempt == attempts) {
                throw;
            }
        }
    }
}

void RepoLayout::prune() const {
    for (const fs::path& folder : {staging(), receipts(), claims(), uses(), side_files()}) {
        rmdir(folder.c_str());
    }
    if (rmdir(own().c_str()) != 0) {
        return;
    }
    rmdir(blobs().c_str());
    rmdir(refs().c_str());
    if (list_folder(root) == Strings{"snapshots"}) {
        rmdir(snapshots().c_str());
    }
    rmdir(root.c_str());
}

std::string record_name(const BuildKey& key) {
    if (!is_commit_id(key.commit)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a commit id", key.commit));
    }
    if (!is_safe_relative_path(key.variant) || contains(key.variant, "/")) {
        throw Error(Errc::invalid_input, fmt::format("`{}` cannot be a build's name", key.variant));
    }
    if (key.variant.size() > max_variant_name_bytes) {
        throw Error(Errc::invalid_input,
                    fmt::format("the build's name `{}` is longer than {} bytes", key.variant,
                                max_variant_name_bytes));
    }
    return fmt::format("{}-{}", key.commit, key.variant);
}

void require_known_format(const Value& record, int known, std::string_view origin) {
    const std::int64_t format = record.at("format").as_integer();
    if (format > known) {
        throw newer_format_error(Errc::failure, origin, format, known)
            .with_hint("upgrade khub, or use another cache with `--cache`");
    }
}

bool is_read_only_error(const Error& error) {
    return error.os_code() == EROFS || error.os_code() == EACCES || error.os_code() == EPERM;
}

bool write_if_allowed(const std::function<void()>& action) {
    try {
        action();
        return true;
    } catch (const Error& error) {
        if (!is_read_only_error(error)) {
            throw;
        }
        return false;
    }
}

}  // namespace khub
