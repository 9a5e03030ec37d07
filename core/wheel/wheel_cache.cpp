#include "wheel/wheel_cache.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/file_lock.hpp"
#include "base/hash.hpp"
#include "settings/settings.hpp"

namespace khub {
namespace {

constexpr std::uint64_t max_kept_wheel_bytes = std::uint64_t{2} << 30;
/// A wheel used this recently is kept, since another run may be about to open it.
constexpr std::chrono::minutes wheel_grace_time{10};

}  // namespace

std::string sha256_of_wheel(const fs::path& file) {
    return Hasher(HashKind::sha256).update_from_file(file).finish_hex();
}

fs::path WheelCache::default_folder() {
    return Settings::memo_folder() / "wheels-v1";
}

WheelCache::WheelCache() {
    // A run that was killed may have left gigabytes of a download.
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
        if (is_abandoned_temporary(entry.path())) {
            fs::remove_all(entry.path(), ignored);
        }
    }
}

std::optional<fs::path> WheelCache::find(const std::string& sha256, const std::string& file) const {
    fs::path path = folder_ / sha256 / file;
    if (sha256.empty() || !is_file(path) || sha256_of_wheel(path) != sha256) {
        return std::nullopt;
    }
    touch_file(path);
    return path;
}

const fs::path& WheelCache::staging() {
    if (!staging_) {
        std::error_code ignored;
        fs::create_directories(folder_, ignored);
        if (access(folder_.c_str(), W_OK | X_OK) == 0) {
            staging_.emplace(folder_);
        } else {
            folder_ = staging_.emplace().path();
        }
    }
    return staging_->path();
}

fs::path WheelCache::keep(const fs::path& staged, const std::string& sha256) {
    fs::path path = folder_ / sha256 / staged.filename();
    make_folders(path.parent_path());
    rename_path(staged, path);
    trim();
    return path;
}

void WheelCache::trim() const {
    std::error_code ignored;
    std::vector<std::pair<fs::file_time_type, fs::path>> wheels;
    for (const std::string& name : list_folder(folder_)) {
        if (!name.starts_with(temporary_prefix)) {
            for (const fs::directory_entry& file :
                 fs::directory_iterator(folder_ / name, ignored)) {
                wheels.emplace_back(file.last_write_time(ignored), file.path());
            }
        }
    }
    std::ranges::sort(wheels, std::greater());
    std::uint64_t total = 0;
    for (const auto& [used, file] : wheels) {
        total += stamp_of(file).value_or(FileStamp()).size;
        if (total > max_kept_wheel_bytes &&
            used < fs::file_time_type::clock::now() - wheel_grace_time) {
            fs::remove(file, ignored);
            fs::remove(file.parent_path(), ignored);
        }
    }
}

}  // namespace khub
