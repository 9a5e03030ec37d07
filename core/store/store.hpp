#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "environment/link_record.hpp"
#include "store/receipt.hpp"

namespace khub {

/// A file of a stored build that does not match the build's receipt.
struct Damage {
    enum class Kind { missing, changed, unexpected };

    /// Relative to the build's folder.
    std::string path;
    Kind kind = Kind::changed;

    /// For example, "`_ops.py` was changed".
    [[nodiscard]] std::string to_string() const;
};

/// A reason to keep a stored build, which stops `khub cache gc` from removing it.
///
/// A use is never released explicitly. It lasts while the process that recorded it runs, and
/// afterwards while its `witness` file still names the build.
struct BuildUse {
    enum class Kind {
        /// The witness is one of the link's files, and must contain the commit and the variant.
        environment,
        /// The witness is the lock file, and must contain the commit.
        project,
        /// Installed without a link. The witness is `Store::ref_path`, or empty to keep the build
        /// until the user removes it.
        direct,
    };

    Kind kind = Kind::direct;
    fs::path witness;
};

/// The Hugging Face cache, and khub's receipts within it. Builds are added through a `Staging`.
///
/// A `Store` is little more than a path, so it is cheap to copy, and any thread may use it. Reading
/// takes no lock and writes nothing, and works in a read-only cache.
class Store {
public:
    Store(const fs::path& root, Reporter& reporter);

    /// An absolute path.
    [[nodiscard]] const fs::path& root() const { return root_; }
    [[nodiscard]] Reporter& reporter() const { return *reporter_; }
    /// `ROOT/kernels--OWNER--NAME`.
    [[nodiscard]] fs::path repo_folder(const RepoId& repo) const;
    /// `REPO/snapshots/COMMIT/build/VARIANT`, whether or not it exists.
    [[nodiscard]] fs::path build_folder(const BuildKey& key) const;
    /// The names of a commit's build folders, whichever program made them. Offline `kernels`
    /// chooses from these.
    [[nodiscard]] Strings variants_present(const RepoId& repo, std::string_view commit) const;

    /// These lookups do not check the build's files. A damaged receipt counts as absent, and a
    /// receipt from a newer khub causes an exception.
    [[nodiscard]] std::optional<Receipt> find(const BuildKey& key) const;
    [[nodiscard]] std::vector<Receipt> receipts(const RepoId& repo) const;
    [[nodiscard]] std::vector<Receipt> receipts() const;
    [[nodiscard]] std::vector<RepoId> repos() const;

    /// Compares sizes and modification times, and hashes only the files whose time changed. If such
    /// a file is intact, its new time is saved where possible. Staging the build again repairs the
    /// damage that this returns.
    [[nodiscard]] std::vector<Damage> check(const Receipt& receipt) const;
    /// Like `find`, but returns nothing if `check` finds damage.
    [[nodiscard]] std::optional<Receipt> find_intact(const BuildKey& key) const;
    /// Hashes every file, and also reports files that do not belong.
    [[nodiscard]] std::vector<Damage> verify(const Receipt& receipt) const;

    /// Removes each build's receipt, then whatever khub added for the build and nothing else needs:
    /// the folder, the blobs, and refs to a snapshot that is gone. Returns the bytes freed.
    /// Recorded uses do not prevent this, but files that a running program holds are left for a
    /// later `gc`.
    std::uint64_t remove(const RepoId& repo, const std::set<BuildKey>& builds) const;

    [[nodiscard]] fs::path ref_path(const RepoId& repo, std::string_view name) const;
    [[nodiscard]] std::optional<std::string> ref(const RepoId& repo, std::string_view name) const;
    /// Points `refs/NAME` at a commit and removes that commit's `trees/` file, so that `kernels`
    /// can load the commit offline. Writes nothing if both are already done. Returns false in a
    /// read-only cache.
    bool set_ref(const RepoId& repo, std::string_view name, std::string_view commit) const;

    /// Call this before finding or staging the build, so that a concurrent `gc` keeps the build.
    /// Writes nothing if the use is already recorded, or the cache is read-only.
    void add_use(const BuildKey& key, const BuildUse& use) const;
    /// Like `add_use`, but skips reading the witness. The caller must know that the build is stored
    /// and that the witness names it.
    void confirm_use(const BuildKey& key, const BuildUse& use) const;
    /// The uses that still hold. A use recorded by this process counts only while its witness names
    /// the build.
    [[nodiscard]] std::vector<BuildUse> uses(const BuildKey& key) const;
    /// The uses of every build, read in one pass.
    [[nodiscard]] std::map<BuildKey, std::vector<BuildUse>> uses() const;

    /// Side files are small files kept for a repository, such as its last known advisories. `name`
    /// is a plain file name. Writing does nothing if the bytes are the same, and returns false in a
    /// read-only cache.
    [[nodiscard]] std::optional<std::string> read_side_file(const RepoId& repo,
                                                            std::string_view name) const;
    bool write_side_file(const RepoId& repo, std::string_view name, std::string_view bytes) const;

private:
    fs::path root_;
    Reporter* reporter_;
};

/// The owner in the ids of builds that were installed from a folder.
inline constexpr std::string_view local_owner = "local";

BuildKey key_of(const LinkedBuild& build);
/// Finds the store from the linked build's folder, so it works even if `--cache` now names another
/// place.
Store store_of(const LinkedBuild& build, Reporter& reporter);

}  // namespace khub
