#include "model/tree.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub::registry {
namespace {

/// A folder's row is a JSON array of `[name, row id]` for each folder in it, and
/// `[name, git id, size, LFS hash or null]` for each file.
struct Folder {
    /// Empty, or ending in a slash.
    std::string prefix;
    std::string row;
    std::string row_id;
    std::string git_id;
    std::vector<Folder> folders;
};

/// Consumes the files that start with `prefix`. Sorted paths come in git's own order.
Folder describe(const Files& files, Files::const_iterator& next, const std::string& prefix) {
    Folder folder;
    folder.prefix = prefix;
    Value row = Value::array();
    std::string git_tree;
    while (next != files.end() && next->first.starts_with(prefix)) {
        const auto& [path, file] = *next;
        const auto slash = path.find('/', prefix.size());
        const auto name = path.substr(prefix.size(), slash - prefix.size());
        if (slash == std::string::npos) {
            row.push_back(Value::array({name, file.git_id, file.size, file.lfs_sha256}));
            git_tree += "100644 " + name + '\0' + from_hex(file.git_id).value();
            ++next;
            continue;
        }
        if (files.contains(prefix + name)) {
            throw Error(Errc::invalid_input,
                        fmt::format("`{}{}` would be both a file and a folder", prefix, name));
        }
        const auto& child = folder.folders.emplace_back(describe(files, next, prefix + name + '/'));
        row.push_back(Value::array({name, child.row_id}));
        git_tree += "40000 " + name + '\0' + from_hex(child.git_id).value();
    }
    if (row.items().size() > max_folder_entries) {
        throw Error(Errc::invalid_input, fmt::format("the folder `/{}` would have over {} entries",
                                                     prefix, max_folder_entries));
    }
    folder.row = to_json(row);
    folder.row_id = sha256_hex(folder.row);
    // A mirrored repository may be in git's SHA-256 format.
    folder.git_id = Hasher(git_hash_of(files.empty() ? "" : files.begin()->second.git_id))
                        .update(fmt::format("tree {}{}", git_tree.size(), '\0'))
                        .update(git_tree)
                        .finish_hex();
    return folder;
}

Folder describe(const Files& files) {
    auto next = files.begin();
    return describe(files, next, "");
}

void add_folders(const Folder& parent, std::vector<TreeEntry>& entries) {
    for (const auto& folder : parent.folders) {
        auto path = folder.prefix;
        path.pop_back();
        entries.push_back({{std::move(path), 0, folder.git_id, std::nullopt}, true});
        add_folders(folder, entries);
    }
}

void save_folder(Sql& sql, const std::string& repo_id, const Folder& folder) {
    const auto added =
        sql.query("INSERT INTO folders VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id",
                  {repo_id, folder.row_id, folder.row});
    if (!added.empty()) {
        for (const auto& child : folder.folders) {
            save_folder(sql, repo_id, child);
        }
    }
}

void load_folder(Sql& sql, const std::string& repo_id, const std::string& id,
                 const std::string& prefix, Files& files) {
    const auto rows =
        sql.query("SELECT entries FROM folders WHERE repo_id = $1 AND id = $2", {repo_id, id});
    if (rows.empty() || sha256_hex(rows[0][0].text) != id) {
        throw Error(Errc::io,
                    fmt::format("the listing of the folder `/{}` is missing or damaged", prefix));
    }
    const auto row = parse_json(rows[0][0].text, "a folder's listing");
    for (const auto& entry : row.items()) {
        const auto& fields = entry.items();
        const auto path = prefix + fields.at(0).as_string();
        if (fields.size() == 2) {
            load_folder(sql, repo_id, fields[1].as_string(), path + '/', files);
            continue;
        }
        RepoFile file{path, fields.at(2).as_size(), fields[1].as_string(), std::nullopt};
        if (!fields.at(3).is_null()) {
            file.lfs_sha256 = fields[3].as_string();
        }
        files.emplace(path, std::move(file));
    }
}

auto first_from(const std::vector<TreeEntry>& entries, std::string_view path) {
    return std::partition_point(entries.begin(), entries.end(),
                                [&](const TreeEntry& entry) { return entry.path < path; });
}

}  // namespace

void require_valid_path(std::string_view path) {
    const auto parts = split(to_lower(path), '/');
    if (path.size() > max_path_bytes || parts.size() > max_path_parts) {
        throw Error(Errc::invalid_input, fmt::format("a path may have up to {} bytes and {} parts",
                                                     max_path_bytes, max_path_parts));
    }
    if (!is_safe_relative_path(path) || contains(parts, ".git") || printable(path) != path) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is not a safe path within a repository", path));
    }
}

RepoFile lfs_file(std::string path, const std::string& sha256, std::uint64_t size) {
    return {std::move(path), size, git_blob_id(lfs_pointer(sha256, size)), sha256};
}

std::set<std::string> committed_contents(Sql& sql, const std::string& repo_id) {
    std::set<std::string> ids;
    for (std::string last;;) {
        const auto rows = sql.query(
            "SELECT id, entries FROM folders WHERE repo_id = $1 AND id > $2 ORDER BY id LIMIT 500",
            {repo_id, last});
        if (rows.empty()) {
            return ids;
        }
        for (const auto& row : rows) {
            const auto listing = parse_json(row[1].text, "a folder's listing");
            for (const auto& entry : listing.items()) {
                if (const auto& fields = entry.items(); fields.size() != 2) {
                    ids.insert(fields.at(fields.at(3).is_null() ? 1 : 3).as_string());
                }
            }
        }
        last = rows.back()[0].text;
    }
}

Tree::Tree(const Files& files) {
    if (files.size() > max_repo_files) {
        throw Error(Errc::invalid_input,
                    fmt::format("a repository may hold up to {} files", max_repo_files));
    }
    const auto top = describe(files);
    root_ = top.row_id;
    git_id_ = top.git_id;
    for (const auto& [path, file] : files) {
        entries_.push_back({file, false});
    }
    add_folders(top, entries_);
    std::sort(entries_.begin(), entries_.end(),
              [](const TreeEntry& left, const TreeEntry& right) { return left.path < right.path; });
}

Tree Tree::load(Sql& sql, const std::string& repo_id, const std::string& root) {
    Files files;
    load_folder(sql, repo_id, root, "", files);
    return Tree(files);
}

void Tree::save(Sql& sql, const std::string& repo_id) const {
    save_folder(sql, repo_id, describe(files()));
}

const TreeEntry* Tree::find(std::string_view path) const {
    const auto found = first_from(entries_, path);
    return found != entries_.end() && found->path == path ? &*found : nullptr;
}

const RepoFile* Tree::find_file(std::string_view path) const {
    const auto* entry = find(path);
    return entry != nullptr && !entry->is_folder ? entry : nullptr;
}

std::span<const TreeEntry> Tree::below(std::string_view folder) const {
    if (folder.empty()) {
        return entries_;
    }
    // `0` is the character after `/`.
    return {first_from(entries_, std::string(folder) + '/'),
            first_from(entries_, std::string(folder) + '0')};
}

Files Tree::files() const {
    Files files;
    for (const auto& entry : entries_) {
        if (!entry.is_folder) {
            files.emplace_hint(files.end(), entry.path, static_cast<const RepoFile&>(entry));
        }
    }
    return files;
}

}  // namespace khub::registry
