#include "environment/file_list.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/error.hpp"

namespace khub {
namespace {

constexpr std::int64_t second_ns = 1'000'000'000;
constexpr std::string_view symlink_hash = "symlink";

/// One entry of a file list: `SIZE TIME HASH PATH`, ended by a NUL. The list starts with the hash
/// of its entries. A symlink's hash is `symlink_hash`, and only its existence is checked.
struct ListedFile {
    std::int64_t size = -1;
    std::int64_t time = -1;
    std::string hash;
    std::string path;

    friend bool operator==(const ListedFile&, const ListedFile&) = default;
};

struct FileTimes {
    std::int64_t modified = 0;
    std::int64_t status_changed = 0;

    explicit FileTimes(const struct stat& status) {
#ifdef __APPLE__
        const timespec content = status.st_mtimespec;
        const timespec inode = status.st_ctimespec;
#else
        const timespec content = status.st_mtim;
        const timespec inode = status.st_ctim;
#endif
        modified = content.tv_sec * second_ns + content.tv_nsec;
        status_changed = inode.tv_sec * second_ns + inode.tv_nsec;
    }

    /// The time to record in the file list. Image builders give every file the same modification
    /// time in whole seconds, so for such a time the inode's change time is used.
    [[nodiscard]] std::int64_t to_list() const {
        return modified % second_ns != 0 ? modified : status_changed;
    }

    /// Also accepts the listed time cut to whole seconds, as archives and image layers store it.
    [[nodiscard]] bool match(std::int64_t listed) const {
        return listed > 0 && (listed == to_list() || listed - listed % second_ns == modified);
    }
};

std::string file_list_text(const std::vector<ListedFile>& files) {
    std::string entries;
    for (const ListedFile& file : files) {
        entries += fmt::format("{} {} {} {}{}", file.size, file.time, file.hash, file.path, '\0');
    }
    return quick_hash_hex(entries) + entries;
}

std::optional<std::vector<ListedFile>> parse_file_list(std::string_view text) {
    constexpr std::size_t hash_digits = 16;
    std::string_view rest = text.substr(std::min(hash_digits, text.size()));
    if (!text.starts_with(quick_hash_hex(rest))) {
        return std::nullopt;
    }
    const auto up_to = [&rest](char end) {
        const std::string_view next = rest.substr(0, rest.find(end));
        rest.remove_prefix(std::min(rest.size(), next.size() + 1));
        return next;
    };
    std::vector<ListedFile> files;
    while (!rest.empty()) {
        files.push_back({parse_integer(up_to(' ')).value_or(-1),
                         parse_integer(up_to(' ')).value_or(-1), std::string(up_to(' ')),
                         std::string(up_to('\0'))});
    }
    return files;
}

}  // namespace

std::string list_with_hashes(const fs::path& folder, const Strings& paths) {
    std::vector<ListedFile> files;
    for (const std::string& path : paths) {
        if (fs::is_symlink(folder / path)) {
            files.push_back({0, 0, std::string(symlink_hash), path});
            continue;
        }
        const MappedFile content(folder / path);
        struct stat status{};
        stat((folder / path).c_str(), &status);
        files.push_back(
            {status.st_size, FileTimes(status).to_list(), quick_hash_hex(content.bytes()), path});
    }
    return file_list_text(files);
}

std::string content_of(const fs::path& file) {
    return is_file(file) && access(file.c_str(), R_OK) == 0 ? read_file_if_exists(file).value_or("")
                                                            : "";
}

std::string listed_files_damage(const fs::path& folder, bool hash_all) {
    const fs::path list = folder / file_list_name;
    const std::string text = content_of(list);
    auto files = parse_file_list(text);
    if (!files) {
        return fmt::format("`{}` is missing or damaged", list.native());
    }
    // Every run checks every link, so open the folder once instead of resolving its long path for
    // each file.
    const File opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    std::string damage;
    bool has_hashed = false;
    for (ListedFile& file : *files) {
        struct stat status{};
        const bool is_symlink = file.hash == symlink_hash;
        const bool exists = fstatat(opened.descriptor(), file.path.c_str(), &status,
                                    is_symlink ? AT_SYMLINK_NOFOLLOW : 0) == 0;
        bool is_sound =
            exists && (is_symlink || (S_ISREG(status.st_mode) && status.st_size == file.size));
        if (is_sound && !is_symlink && (hash_all || !FileTimes(status).match(file.time))) {
            is_sound = access((folder / file.path).c_str(), R_OK) == 0 &&
                       quick_hash_hex(MappedFile(folder / file.path).bytes()) == file.hash;
            // No file has the time -1, so later runs hash a changed file again even without
            // `hash_all`.
            file.time = is_sound ? FileTimes(status).to_list() : -1;
            has_hashed = true;
        }
        if (!is_sound && damage.empty()) {
            damage = fmt::format("`{}` {}", (folder / file.path).lexically_normal().native(),
                                 exists ? "was changed" : "is missing");
        }
    }
    try {
        if (has_hashed && content_of(list) == text) {
            replace_file(list, file_list_text(*files));
        }
    } catch (const Error&) {
        // If the list cannot be saved, the next run hashes those files again.
    }
    return damage;
}

}  // namespace khub
