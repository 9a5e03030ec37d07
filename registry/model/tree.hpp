#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/release.hpp"
#include "storage/database.hpp"

namespace khub::registry {

inline constexpr std::size_t max_repo_files = 100'000;
inline constexpr std::size_t max_folder_entries = 10'000;
inline constexpr std::size_t max_path_bytes = 1024;
inline constexpr std::size_t max_path_parts = 32;

/// A commit's files, by path.
using Files = std::map<std::string, RepoFile>;

/// Throws `Errc::invalid_input` unless a repository may hold a file at `path`.
void require_valid_path(std::string_view path);

/// The entry for an LFS file. Its git id is that of the pointer text that git holds in its place.
RepoFile lfs_file(std::string path, const std::string& sha256, std::uint64_t size);

/// The content ids of the files in all of a repository's commits.
std::set<std::string> committed_contents(Sql& sql, const std::string& repo_id);

/// A file or a folder. A folder's `git_id` is the id of its git tree.
struct TreeEntry : RepoFile {
    bool is_folder = false;
};

/// A commit's files and folders. The database has a row per folder, named by its hash, so commits
/// share the folders that they have in common.
class Tree {
public:
    /// Throws `Errc::invalid_input` beyond a limit, or if a path is both a file and a folder.
    explicit Tree(const Files& files);
    static Tree load(Sql& sql, const std::string& repo_id, const std::string& root);
    void save(Sql& sql, const std::string& repo_id) const;

    /// The id of the top folder's row.
    [[nodiscard]] const std::string& root() const { return root_; }
    [[nodiscard]] const std::string& git_id() const { return git_id_; }

    [[nodiscard]] const TreeEntry* find(std::string_view path) const;
    [[nodiscard]] const RepoFile* find_file(std::string_view path) const;
    /// Everything under a folder, at any depth, sorted by path. The top folder is "".
    [[nodiscard]] std::span<const TreeEntry> below(std::string_view folder) const;
    [[nodiscard]] Files files() const;

private:
    std::vector<TreeEntry> entries_;
    std::string root_;
    std::string git_id_;
};

}  // namespace khub::registry
