#include "backend/probe_cache.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/json.hpp"
#include "base/quick_hash.hpp"

extern char** environ;

namespace khub {
namespace {

constexpr int format_version = 1;
constexpr std::size_t max_entry_bytes = std::size_t{4} << 20;

/// Changes when the file is replaced, and when it appears or its permissions change.
std::string identity_of(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
        return "absent";
    }
    // Using a device moves its times.
    const bool is_device = S_ISCHR(status.st_mode);
    const FileStamp stamp = is_device ? FileStamp() : stamp_of(path).value_or(FileStamp());
    return fmt::format("{} {} {:o} {} {}", status.st_ino, status.st_rdev, status.st_mode,
                       stamp.size, stamp.modified_ns);
}

Value identities_of(const Strings& paths) {
    Value identities = Value::object();
    for (const std::string& path : paths) {
        identities.set(path, identity_of(path));
    }
    return identities;
}

/// As sorted `NAME=VALUE` items.
Strings variables_matching(const Strings& patterns) {
    Strings found;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::string_view name = text.substr(0, text.find('='));
        if (std::any_of(patterns.begin(), patterns.end(),
                        [name](const std::string& pattern) { return glob_match(pattern, name); })) {
            found.emplace_back(text);
        }
    }
    std::sort(found.begin(), found.end());
    return found;
}

/// The folder may lie in `/tmp`, where another user could have made it first.
bool is_ours(const fs::path& folder) {
    struct stat status{};
    return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

ProbeCache::ProbeCache(const fs::path& folder, const Backend& backend) {
    try {
        if (folder.empty()) {
            return;
        }
        Strings patterns = backend.description().strings_or_empty("probe_variables");
        patterns.insert(patterns.end(), {"KHUB_SYSROOT", "LD_LIBRARY_PATH", "LD_PRELOAD"});
        const Value values = variables_matching(patterns);
        const std::string setting = backend.path().string() + to_json(values);
        key_ = Value::object(
            {{"version", format_version},
             {"boot", read_file("/proc/sys/kernel/random/boot_id")},
             // Slurm and containers hide devices by cgroup, with the same variables in each job.
             {"cgroup", read_file_if_exists("/proc/self/cgroup")},
             {"variables", values},
             {"files", identities_of({backend.path().string(), "/etc/ld.so.cache"})}});
        file_ = folder / fmt::format("{}-{}.json", backend.name(), quick_hash_hex(setting));
    } catch (const Error&) {
        file_.clear();
    }
}

std::optional<Value> ProbeCache::find() const {
    try {
        if (file_.empty() || !is_ours(file_.parent_path())) {
            return std::nullopt;
        }
        const auto text = read_file_if_exists(file_, max_entry_bytes);
        if (!text) {
            return std::nullopt;
        }
        const Value entry = parse_json(*text, file_.string());
        const Value& answer = entry.at("answer");
        if (entry.at("key") == key_ &&
            entry.at("files") == identities_of(answer.strings_or_empty("files"))) {
            return answer;
        }
        return std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

void ProbeCache::keep(const Value& answer) const {
    if (file_.empty() || (mkdir(file_.parent_path().c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
        !is_ours(file_.parent_path()) || find() == answer) {
        return;
    }
    // Not an `AtomicFile`: its two syncs cost more than a probe, and no entry outlives a boot.
    const fs::path staged = fmt::format("{}.{}", file_.string(), getpid());
    try {
        write_file(
            staged,
            to_json(Value::object({{"key", key_},
                                   {"files", identities_of(answer.strings_or_empty("files"))},
                                   {"answer", answer}})));
        rename_path(staged, file_);
    } catch (const Error&) {
        unlink(staged.c_str());
    }
}

void ProbeCache::forget() const {
    if (!file_.empty() && is_ours(file_.parent_path())) {
        unlink(file_.c_str());
    }
}

}  // namespace khub
