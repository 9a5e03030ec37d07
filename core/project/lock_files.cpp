#include "project/lock_files.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <list>

#include "base/atomic_file.hpp"

namespace khub {
namespace {

/// Whether `now` replaces `old`: they have the same repository, or answer the same dependency. A
/// redirect may change a dependency's repository.
bool succeeds(const LockIndex& before, const Release& old, const Lock& after, const Release& now) {
    return old.repo.same_as(now.repo) ||
           std::ranges::any_of(after.requests, [&](const auto& locked) {
               const LockedKernel* earlier = before.kernel_for(locked.request.name);
               return earlier != nullptr && &earlier->release == &old &&
                      locked.kernel == now.to_string();
           });
}

/// A sentence for each build whose signer differs from the signers of the predecessors.
Strings signer_changes(const std::vector<const Release*>& predecessors, const Release& now) {
    Strings all_signers;
    for (const Release* old : predecessors) {
        for (const Build& build : old->builds) {
            if (!build.signer.empty()) {
                add_unique(all_signers, build.signer);
            }
        }
    }
    Strings changes;
    for (const Build& build : now.builds) {
        Strings signers;
        for (const Release* old : predecessors) {
            if (const Build* earlier = old->find_build(build.variant)) {
                add_unique(signers, earlier->signer);
            }
        }
        // A new variant may outrank a signed variant, so it must have one of the old release's
        // signers.
        signers = signers.empty() ? all_signers : signers;
        if (!signers.empty() && !contains(signers, "") && !contains(signers, build.signer)) {
            changes.push_back(fmt::format(
                "{}: {} before, {} now", build.variant, join(signers, " or "),
                build.signer.empty() ? "no signer that the policy knows" : build.signer));
        }
    }
    return changes;
}

}  // namespace

std::string describe_pin(const Release& release) {
    constexpr std::size_t short_commit = 10;
    const std::string commit = release.commit.substr(0, short_commit);
    return release.revision == release.commit ? commit
                                              : fmt::format("{} ({})", release.revision, commit);
}

std::string PinChange::to_string() const {
    const std::string name = repo().to_string();
    if (!before || !after) {
        return fmt::format("{} {} {}", after ? "Added" : "Removed", name,
                           describe_pin(after ? *after : *before));
    }
    if (before->repo != after->repo) {
        return fmt::format("Updated {} {} -> {} {}", before->repo.to_string(),
                           describe_pin(*before), name, describe_pin(*after));
    }
    if (describe_pin(*before) == describe_pin(*after)) {
        if (std::equal(before->builds.begin(), before->builds.end(), after->builds.begin(),
                       after->builds.end(), [](const Build& old, Build now) {
                           now.signer = old.signer;
                           return now == old;
                       })) {
            return fmt::format("Updated the signers of {} {}", name, describe_pin(*after));
        }
        return fmt::format("Updated the builds of {} {}: {} -> {}", name, describe_pin(*after),
                           before->builds.size(), after->builds.size());
    }
    return fmt::format("Updated {} {} -> {}", name, describe_pin(*before), describe_pin(*after));
}

std::vector<PinChange> pin_changes(const Lock& before, const Lock& after) {
    const LockIndex earlier(before);
    std::set<const Release*> kept;
    std::vector<const Release*> come;
    for (const LockedKernel& kernel : after.kernels) {
        const auto same_repo = earlier.kernels_of(kernel.release.repo);
        if (const auto same = std::ranges::find(same_repo, kernel.release, &LockedKernel::release);
            same != same_repo.end()) {
            kept.insert(&(*same)->release);
        } else {
            come.push_back(&kernel.release);
        }
    }
    std::vector<const Release*> gone;
    for (const LockedKernel& kernel : before.kernels) {
        if (!kept.contains(&kernel.release)) {
            gone.push_back(&kernel.release);
        }
    }
    std::vector<PinChange> changes;
    for (const Release* now : come) {
        auto old = std::ranges::find_if(gone, [now](const Release* release) {
            return release->to_string() == now->to_string();
        });
        if (old == gone.end()) {
            old = std::ranges::find_if(gone, [&](const Release* release) {
                return succeeds(earlier, *release, after, *now);
            });
        }
        changes.push_back({old != gone.end() ? std::optional(**old) : std::nullopt, *now});
        if (old != gone.end()) {
            gone.erase(old);
        }
    }
    for (const Release* old : gone) {
        changes.push_back({*old, std::nullopt});
    }
    std::ranges::stable_sort(
        changes, [](const auto& left, const auto& right) { return left.repo() < right.repo(); });
    return changes;
}

void check_signers(const Lock& before, const Lock& after, bool accept, Reporter& reporter) {
    constexpr std::size_t most_shown = 5;
    for (const PinChange& change : pin_changes(before, after)) {
        if (!change.after) {
            continue;
        }
        std::vector<const Release*> predecessors;
        if (change.before) {
            predecessors.push_back(&*change.before);
        }
        for (const LockedKernel& kernel : before.kernels) {
            if (!change.before && kernel.release.repo.same_as(change.repo())) {
                predecessors.push_back(&kernel.release);
            }
        }
        Strings changes = signer_changes(predecessors, *change.after);
        if (changes.empty()) {
            continue;
        }
        const std::string message =
            fmt::format("the signer of `{}` changed in {}", change.after->to_string(),
                        count_of(changes.size(), "build"));
        if (accept) {
            reporter.warning(message + "; " + changes.front());
            continue;
        }
        changes.resize(std::min(changes.size(), most_shown));
        throw Error(Errc::untrusted, message)
            .with_notes(changes)
            .with_hint(
                "ask the publisher; if the change is meant, run `khub update` or `khub lock` "
                "with `--accept-signer-change`");
    }
}

namespace {

/// Converts `theirs` to a lock for comparison. `kernels.lock` has too little detail about builds,
/// so an unchanged pin takes its builds from `after`.
Lock pins_of(const KernelsLock& theirs, const Lock& after) {
    Lock lock;
    for (const KernelsPin& pin : theirs.pins) {
        const auto same = std::ranges::find_if(
            after.kernels, [&](auto& one) { return one.release.commit == pin.commit; });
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
    // Git may have converted the line endings, which is no reason to rewrite the file.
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
        // Write through a symlink instead of replacing it, and keep the file's mode.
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

// The rest of this file implements `current_lock`, which project.hpp declares.

namespace {

Error outdated(const std::string& message, const Strings& reasons) {
    return Error(Errc::lock_outdated, message)
        .with_notes(reasons)
        .with_hint("run `khub lock`, and commit what it writes");
}

/// `khub.lock` wins, but a `kernels.lock` beside it must not contradict its hashes.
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
        if (std::ranges::none_of(theirs->pins, [&](const KernelsPin& pin) {
                return pin.commit == release.commit;
            })) {
            reporter.warning(fmt::format(
                "`{}` and `{}` differ on `{}`; khub follows `{}`, and `khub lock` aligns the other",
                lock_file_name, kernels_lock_file_name, release.repo.to_string(), lock_file_name));
        }
    }
}

/// Caches the lock derived from a `kernels.lock`, which lacks the details needed to choose a build.
/// The next run then needs no hub, and the project's files stay unchanged.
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
            // The memo is absent or damaged, so the caller makes it again.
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
    if (!std::ranges::all_of(dependencies, [&](const Request& request) {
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
    // Keep signers out of the memo: `kernels.lock` records none, and other users of the cache have
    // their own trust policies.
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
