#pragma once

#include <functional>
#include <string>

#include "base/error.hpp"
#include "base/value.hpp"
#include "store/store.hpp"

namespace khub {

inline constexpr std::string_view repo_folder_prefix = "kernels--";
inline constexpr std::string_view pin_prefix = "khub-";
inline constexpr std::size_t max_variant_name_bytes = 160;

/// The paths of one repository in the cache. `docs/cache.md` shows the layout.
struct RepoLayout {
    RepoLayout(const Store& store, const RepoId& repo);

    [[nodiscard]] fs::path blobs() const { return root / "blobs"; }
    [[nodiscard]] fs::path snapshots() const { return root / "snapshots"; }
    [[nodiscard]] fs::path refs() const { return root / "refs"; }
    [[nodiscard]] fs::path tree_file(std::string_view commit) const;

    /// The folder for khub's own records. Hugging Face's tools ignore it.
    [[nodiscard]] fs::path own() const { return root / "khub"; }
    [[nodiscard]] fs::path receipts() const { return own() / "receipts"; }
    [[nodiscard]] fs::path claims() const { return own() / "claims"; }
    [[nodiscard]] fs::path uses() const { return own() / "uses"; }
    [[nodiscard]] fs::path side_files() const { return own() / "side"; }
    [[nodiscard]] fs::path staging() const { return own() / "staging"; }
    [[nodiscard]] fs::path receipt(const BuildKey& key) const;

    /// Held by the one process that downloads this variant.
    [[nodiscard]] fs::path download_lock(std::string_view variant) const;
    /// Held shared while a build is placed in the store, and exclusively while a build is removed.
    [[nodiscard]] fs::path change_lock() const { return locks / "khub.lock"; }

    /// Gives a commit that has a snapshot the ref `khub-COMMIT`, since `hf cache prune` deletes
    /// every snapshot without a ref.
    void pin(const std::string& commit) const;

    /// Makes `folder` and runs `action`. Retries if another process prunes the folder meanwhile.
    void create_in(const fs::path& folder, const std::function<void()>& action) const;
    /// Removes khub's empty folders, and the repository's folder if nothing else is in it.
    void prune() const;

    fs::path root;
    fs::path locks;
};

/// Returns `COMMIT-VARIANT`, the start of the file names of a build's records. Throws
/// `Errc::invalid_input` for a key that would not be a safe file name.
std::string record_name(const BuildKey& key);

/// Throws `Errc::failure` if a stored record's `format` is above `known`.
void require_known_format(const Value& record, int known, std::string_view origin);

/// Whether an error means that the cache is read-only or belongs to another user.
bool is_read_only_error(const Error& error);
/// Runs `action`, and returns false where the cache turns out to be read-only.
bool write_if_allowed(const std::function<void()>& action);

}  // namespace khub
