#include "format/kernels_lock.hpp"

#include <algorithm>
#include <tuple>

#include "base/json.hpp"
#include "format/fields.hpp"

namespace khub {
namespace {

constexpr std::string_view hash_type = "git_lfs_concat";

KernelsPin read_legacy_pin(const Value& entry) {
    KernelsPin pin;
    try {
        pin.repo = RepoId::parse(entry.at("repo_id").as_string());
    } catch (const Error& error) {
        throw entry.error(error.message());
    }
    pin.commit = read_commit(entry.at("sha"));
    for (const Value& variant : entry.at("variants").members()) {
        const std::string type = variant.optional_string("hash_type").value_or("git_lfs_concat");
        if (type != hash_type) {
            throw variant.error(
                fmt::format("`{}` has the unknown hash type `{}`", variant.key(), type));
        }
        pin.hashes.emplace(variant.key(), read_files_hash(variant.at("hash")));
    }
    return pin;
}

KernelsPin read_current_pin(const Value& entry) {
    Requirement dependency = read_kernel_dependency(entry.at("dependency"));
    return {.repo = std::move(dependency.repo),
            .version = dependency.versions.exact(),
            .revision = std::move(dependency.revision),
            .commit = read_commit(entry.at("lock").at("commit")),
            .hashes = {}};
}

Value write_legacy_pin(const KernelsPin& pin) {
    Value variants = Value::object();
    for (const auto& [variant, hash] : pin.hashes) {
        variants.append(variant, Value::object({{"hash", hash}, {"hash_type", hash_type}}));
    }
    return Value::object(
        {{"repo_id", pin.repo.to_string()}, {"sha", pin.commit}, {"variants", variants}});
}

Value write_current_pin(const KernelsPin& pin) {
    const Requirement dependency{
        pin.repo, pin.version ? VersionRange::exactly(*pin.version) : VersionRange(), pin.revision};
    return Value::object({{"dependency", write_kernel_dependency(dependency)},
                          {"lock", Value::object({{"commit", pin.commit}})}});
}

/// The order in which `kernels` writes the current form: versions come before revisions.
std::vector<KernelsPin> in_order(std::vector<KernelsPin> pins) {
    const auto key = [](const KernelsPin& pin) {
        return std::tuple(pin.repo.to_string(), pin.revision, pin.version);
    };
    std::sort(pins.begin(), pins.end(), [&](const KernelsPin& left, const KernelsPin& right) {
        return key(left) < key(right);
    });
    return pins;
}

/// The legacy form holds only one release of each repository, so the first release added wins.
void add_legacy_pin(std::vector<KernelsPin>& pins, const Release& release) {
    if (std::ranges::any_of(pins,
                            [&](const KernelsPin& pin) { return pin.repo == release.repo; })) {
        return;
    }
    KernelsPin& pin = pins.emplace_back();
    pin.repo = release.repo;
    pin.commit = release.commit;
    for (const Build& build : release.builds) {
        if (build.variant.starts_with("torch")) {
            pin.hashes.emplace(build.variant, build.files_hash);
        }
    }
}

void add_current_pin(std::vector<KernelsPin>& pins, const Requirement& dependency,
                     const Release& release) {
    KernelsPin pin{
        dependency.repo, dependency.versions.exact(), dependency.revision, release.commit, {}};
    if (std::find(pins.begin(), pins.end(), pin) == pins.end()) {
        pins.push_back(std::move(pin));
    }
}

}  // namespace

KernelsLock KernelsLock::parse(std::string_view text, std::string_view origin) {
    refuse_conflict_markers(text, origin,
                            "take either side of the file whole, then run `khub lock`");
    const Value document = parse_json(text, origin);
    KernelsLock lock;
    const std::vector<Value>& entries = document.items();
    if (entries.size() > max_locked_kernels + max_dependencies) {
        throw document.error(
            fmt::format("it has more than {} pins", max_locked_kernels + max_dependencies));
    }
    if (!entries.empty() && entries.front().find("repo_id") != nullptr) {
        lock.form = Form::legacy;
    }
    for (const Value& entry : entries) {
        lock.pins.push_back(lock.form == Form::legacy ? read_legacy_pin(entry)
                                                      : read_current_pin(entry));
    }
    return lock;
}

KernelsLock KernelsLock::from(const Lock& lock, Form form) {
    KernelsLock result;
    result.form = form;
    const LockIndex index(lock);
    for (const LockedRequest& locked : lock.requests) {
        const Release& release = index.kernel_for(locked.request.name)->release;
        if (form == Form::legacy) {
            add_legacy_pin(result.pins, release);
        } else if (release.version && !locked.request.revision) {
            add_current_pin(result.pins,
                            {release.repo, VersionRange::exactly(*release.version), {}}, release);
        } else {
            add_current_pin(result.pins, {release.repo, {}, release.revision}, release);
        }
    }
    // `kernels` looks up a dependency exactly as the kernel's metadata spells it, so pin that
    // spelling.
    for (const LockedKernel& kernel : lock.kernels) {
        for (const Build& build : kernel.release.builds) {
            for (const Requirement& dependency : build.needs.kernel_depends) {
                const Release& release = index.kernel_for(dependency)->release;
                if (form == Form::legacy) {
                    add_legacy_pin(result.pins, release);
                } else {
                    add_current_pin(result.pins, dependency, release);
                }
            }
        }
    }
    result.pins = in_order(std::move(result.pins));
    return result;
}

std::string KernelsLock::to_text() const {
    Value entries = Value::array();
    for (const KernelsPin& pin : pins) {
        entries.push_back(form == Form::legacy ? write_legacy_pin(pin) : write_current_pin(pin));
    }
    return to_pretty_json(entries);
}

const KernelsPin* KernelsLock::find(const Requirement& requirement) const {
    const KernelsPin* best = nullptr;
    for (const KernelsPin& pin : pins) {
        if (!pin.repo.same_as(requirement.repo)) {
            continue;
        }
        if (form == Form::legacy) {
            return &pin;
        }
        const bool fits = requirement.revision ? pin.revision == requirement.revision
                          : pin.version        ? requirement.versions.allows(*pin.version)
                                               : requirement.versions.is_any();
        if (fits && (best == nullptr || pin.version > best->version)) {
            best = &pin;
        }
    }
    return best;
}

bool KernelsLock::same_as(const KernelsLock& other) const {
    return in_order(pins) == in_order(other.pins);
}

void KernelsLock::require_hashes_of(const Release& release) const {
    for (const KernelsPin& pin : pins) {
        if (pin.commit != release.commit || !pin.repo.same_as(release.repo)) {
            continue;
        }
        for (const auto& [variant, hash] : pin.hashes) {
            const Build* build = release.find_build(variant);
            if (build != nullptr && build->files_hash != hash) {
                throw Error(Errc::integrity,
                            fmt::format("`{}` ({}) does not match its hash in `{}`",
                                        pin.repo.to_string(), variant, kernels_lock_file_name))
                    .with_note("locked: " + hash)
                    .with_note("found:  " + build->files_hash);
            }
        }
    }
}

}  // namespace khub
