// `current_lock` of project.hpp: which lock governs a project.

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "project/lock_files.hpp"
#include "store/store.hpp"

namespace khub {
namespace {

Error outdated(const std::string& message, const Strings& reasons) {
    return Error(Errc::lock_outdated, message)
        .with_notes(reasons)
        .with_hint("run `khub lock`, and commit what it writes");
}

/// `khub.lock` governs. A `kernels.lock` beside it must still not contradict its hashes.
void compare_with_kernels_lock(const Project& project, const Lock& lock, Reporter& reporter) {
    const auto theirs = project.read_kernels_lock();
    if (!theirs) {
        return;
    }
    for (const LockedKernel& kernel : lock.kernels) {
        theirs->require_hashes_of(kernel.release);
    }
    const LockIndex index(lock);
    for (const LockedRequest& locked : lock.requests) {
        const Release& release = index.kernel_for(locked.request.name)->release;
        if (std::none_of(theirs->pins.begin(), theirs->pins.end(),
                         [&](const KernelsPin& pin) { return pin.commit == release.commit; })) {
            reporter.warning(fmt::format(
                "`{}` and `{}` differ on `{}`; khub follows `{}`, and `khub lock` aligns the other",
                lock_file_name, kernels_lock_file_name, release.repo.to_string(), lock_file_name));
        }
    }
}

/// `kernels.lock` lacks what choosing a build needs. What the hub said of its pins is kept in the
/// cache, so that the next run asks nothing, and the project stays as it is.
class KernelsLockMemo {
public:
    KernelsLockMemo(Services& services, const Project& project, const KernelsLock& theirs)
        : store_(services.store()), project_(project), theirs_(theirs) {
        std::string key = theirs.to_text();
        for (const ProjectDependency& dependency : project.file().dependencies) {
            key += "\n" + to_lower(dependency.to_string());
        }
        name_ = fmt::format("lock-{}-{}.toml", lock_format_version, sha256_hex(key));
    }

    [[nodiscard]] std::optional<Lock> read() const {
        const auto text = store_.read_side_file(theirs_.pins.front().repo, name_);
        try {
            Lock lock = Lock::parse(text.value_or(""), name_);
            for (const LockedKernel& kernel : lock.kernels) {
                theirs_.require_hashes_of(kernel.release);
            }
            if (lock.differences_from(project_.file()).empty()) {
                return lock;
            }
        } catch (const Error&) {
            // Absent or damaged, so it is made again.
        }
        return std::nullopt;
    }

    void write(const Lock& lock) const {
        store_.write_side_file(theirs_.pins.front().repo, name_, lock.to_text());
    }

private:
    const Store& store_;
    const Project& project_;
    const KernelsLock& theirs_;
    std::string name_;
};

/// Nothing unless `kernels.lock` pins every dependency.
std::optional<Lock> lock_from_kernels_lock(Services& services, const Project& project,
                                           const KernelsLock& theirs) {
    const auto& dependencies = project.file().dependencies;
    if (!std::all_of(dependencies.begin(), dependencies.end(), [&](const Request& request) {
            return theirs.find(requirement_of(services, request)) != nullptr;
        })) {
        return std::nullopt;
    }
    if (dependencies.empty()) {
        return Lock{project.file().targets, {}, {}};
    }
    const KernelsLockMemo memo(services, project, theirs);
    if (auto lock = memo.read()) {
        return lock;
    }
    const auto guard = guard_project(services, project.folder());
    if (auto lock = memo.read()) {
        return lock;
    }
    MadeLock made = make_lock(services, project, nullptr);
    if (!made.is_kernels_lock) {
        return std::nullopt;
    }
    // `kernels.lock` records no signer, and the cache's other users have policies of their own.
    for (LockedKernel& kernel : made.lock.kernels) {
        for (Build& build : kernel.release.builds) {
            build.signer.clear();
        }
    }
    memo.write(made.lock);
    return std::move(made.lock);
}

}  // namespace

Lock current_lock(Services& services, const Project& project, LockMode mode) {
    if (auto lock = project.read_lock()) {
        const Strings differences =
            mode == LockMode::frozen ? Strings() : lock->differences_from(project.file());
        if (differences.empty()) {
            compare_with_kernels_lock(project, *lock, services.reporter());
            return std::move(*lock);
        }
        if (mode == LockMode::locked) {
            throw outdated(fmt::format("`{}` is out of date", lock_file_name), differences);
        }
    } else if (const auto theirs = project.read_kernels_lock()) {
        if (auto derived = lock_from_kernels_lock(services, project, *theirs)) {
            return std::move(*derived);
        }
        if (mode != LockMode::refresh) {
            throw outdated(fmt::format("`{}` is out of date", kernels_lock_file_name),
                           {"it does not pin every dependency as the project asks for it"});
        }
    } else if (mode != LockMode::refresh) {
        throw outdated(fmt::format("`{}` has no `{}`", project.folder().string(), lock_file_name),
                       {});
    }
    for (const PinChange& change : lock_project(services, project, {}, false)) {
        services.reporter().note(change.to_string());
    }
    return project.read_lock().value();
}

}  // namespace khub
