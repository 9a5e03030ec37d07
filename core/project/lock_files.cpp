#include "project/lock_files.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <list>

#include "base/atomic_file.hpp"
#include "base/hash.hpp"

namespace khub {
namespace {

/// A `kernels.lock` says too little of builds to compare them, so it borrows those of `after`.
Lock pins_of(const KernelsLock& theirs, const Lock& after) {
    Lock lock;
    for (const KernelsPin& pin : theirs.pins) {
        const auto same = std::find_if(after.kernels.begin(), after.kernels.end(),
                                       [&](auto& one) { return one.release.commit == pin.commit; });
        const std::string revision =
            pin.version ? branch_of_version(*pin.version) : pin.revision.value_or(pin.commit);
        lock.kernels.push_back(
            same != after.kernels.end()
                ? *same
                : LockedKernel{{pin.repo, pin.version, revision, pin.commit, {}}, {}});
    }
    return lock;
}

}  // namespace

std::optional<FileLock> guard_project(Services& services, const fs::path& folder) {
    constexpr std::chrono::minutes patience{2};
    const fs::path cache = services.settings().cache().value;
    return FileLock::acquire(
        cache / ".locks" / "khub-projects" / (sha256_hex(folder.native()) + ".lock"), patience);
}

void save_lock(const Project& project, const Lock& lock, FileTexts others) {
    FileTexts texts = std::move(others);
    // A checkout may have turned the line endings, which is no reason to write.
    const std::string text = lock.to_text();
    if (replace_all(read_file_if_exists(project.lock_path()).value_or(""), "\r\n", "\n") != text) {
        texts.emplace_back(project.lock_path(), text);
    }
    if (const auto theirs = project.read_kernels_lock()) {
        if (const KernelsLock ours = KernelsLock::from(lock, theirs->form);
            !ours.same_as(*theirs)) {
            texts.emplace_back(project.kernels_lock_path(), ours.to_text());
        }
    }
    std::list<AtomicFile> staged;
    for (const auto& [path, content] : texts) {
        // A file that is a symlink stays one, and a file keeps its mode.
        std::error_code absent;
        const fs::path real = fs::weakly_canonical(path);
        const fs::perms mode = fs::status(real, absent).permissions();
        AtomicFile& file = staged.emplace_back(real);
        if (!absent) {
            fchmod(file.file().descriptor(), static_cast<mode_t>(mode));
        }
        file.write(content);
    }
    for (AtomicFile& file : staged) {
        file.commit();
    }
}

std::vector<PinChange> changes_on_disk(const Project& project, const Lock& after) {
    if (const auto lock = project.read_lock()) {
        return pin_changes(*lock, after);
    }
    const auto theirs = project.read_kernels_lock();
    return pin_changes(theirs ? pins_of(*theirs, after) : Lock(), after);
}

std::vector<PinChange> lock_project(Services& services, const Project& project,
                                    const LockOptions& options, bool dry_run) {
    const auto guard = guard_project(services, project.folder());
    const Project now = Project::open(project.folder());
    const std::optional<Lock> previous = now.read_lock();
    const Lock lock = make_lock(services, now, previous ? &*previous : nullptr, options).lock;
    std::vector<PinChange> changes = changes_on_disk(now, lock);
    if (!dry_run) {
        save_lock(now, lock);
    }
    return changes;
}

}  // namespace khub
