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

/// A file of a stored build that is not as its receipt says.
struct Damage {
    enum class Kind { missing, changed, unexpected };

    /// Relative to the build's folder.
    std::string path;
    Kind kind = Kind::changed;

    /// "`_ops.py` was changed".
    [[nodiscard]] std::string to_string() const;
};

/// What needs a stored build, and so keeps `khub cache gc` from removing it.
///
/// A use is never released. It lasts while the process that recorded it runs, and afterwards while
/// its `witness` file still names the build.
struct BuildUse {
    enum class Kind {
        /// The witness is a file of the link, and must contain the commit and the variant.
        environment,
        /// The witness is the lock file, and must contain the commit.
        project,
        /// Installed without a link. The witness is `Store::ref_path`, or empty for "until it is
        /// removed".
        direct,
    };

    Kind kind = Kind::direct;
    fs::path witness;
};

/// The Hugging Face cache, and khub's receipts within it. Builds enter it through a `Staging`.
///
/// It holds only a path, so it is cheap to make and to copy, and any thread may call it. Reading
/// takes no lock and writes nothing, and works in a read-only cache.
class Store {
public:
    Store(const fs::path& root, Reporter& reporter);

    /// Absolute.
    [[nodiscard]] const fs::path& root() const { return root_; }
    [[nodiscard]] Reporter& reporter() const { return *reporter_; }
    /// `ROOT/kernels--OWNER--NAME`.
    [[nodiscard]] fs::path repo_folder(const RepoId& repo) const;
    /// `REPO/snapshots/COMMIT/build/VARIANT`, whether or not it exists.
    [[nodiscard]] fs::path build_folder(const BuildKey& key) const;
    /// The folders beside a build, whoever made them: what offline `kernels` chooses from.
    [[nodiscard]] Strings variants_present(const RepoId& repo, std::string_view commit) const;

    /// These do not look at the build's files. A receipt that is damaged counts as absent; one from
    /// a newer khub throws.
    [[nodiscard]] std::optional<Receipt> find(const BuildKey& key) const;
    [[nodiscard]] std::vector<Receipt> receipts(const RepoId& repo) const;
    [[nodiscard]] std::vector<Receipt> receipts() const;
    [[nodiscard]] std::vector<RepoId> repos() const;

    /// Compares sizes and times, and hashes only a file whose time changed; if that one is sound,
    /// its new time is saved where possible. Staging the build again repairs what this returns.
    [[nodiscard]] std::vector<Damage> check(const Receipt& receipt) const;
    /// `find`, if `check` has no complaint.
    [[nodiscard]] std::optional<Receipt> find_intact(const BuildKey& key) const;
    /// Hashes every file, and also reports files that do not belong.
    [[nodiscard]] std::vector<Damage> verify(const Receipt& receipt) const;

    /// Removes the receipt, then what khub put there for it and nothing else needs: the folder, the
    /// blobs, and refs to a snapshot that is gone. Returns the bytes freed. Ignores uses, but
    /// leaves the files of a build that a running program holds to a later `gc`.
    std::uint64_t remove(const RepoId& repo, const std::set<BuildKey>& builds) const;

    [[nodiscard]] fs::path ref_path(const RepoId& repo, std::string_view name) const;
    [[nodiscard]] std::optional<std::string> ref(const RepoId& repo, std::string_view name) const;
    /// Points `refs/NAME` at a commit and removes that commit's `trees/` file, so that `kernels`
    /// loads it offline. Writes nothing if both are so already. False in a read-only cache.
    bool set_ref(const RepoId& repo, std::string_view name, std::string_view commit) const;

    /// Call this before finding or staging the build, so that a `gc` at the same moment spares it.
    /// Writes nothing if the use is already on record, or the cache is read-only.
    void add_use(const BuildKey& key, const BuildUse& use) const;
    /// The same for a stored build that the witness is known to name, which spares reading that.
    void confirm_use(const BuildKey& key, const BuildUse& use) const;
    /// The uses that still hold, but for this process's own whose witness no longer names the
    /// build.
    [[nodiscard]] std::vector<BuildUse> uses(const BuildKey& key) const;
    /// Those of every build, in one pass.
    [[nodiscard]] std::map<BuildKey, std::vector<BuildUse>> uses() const;

    /// Small files kept for a repository, such as its last known advisories. `name` is a plain file
    /// name. Writing does nothing if the bytes are the same, and is false in a read-only cache.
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
/// A link names its build's folder, so its store is known even under another `--cache`.
Store store_of(const LinkedBuild& build, Reporter& reporter);

}  // namespace khub
