#include "install/linking.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/process.hpp"
#include "environment/alias.hpp"
#include "environment/site_package.hpp"
#include "environment/startup_file.hpp"
#include "format/kernels_lock.hpp"
#include "format/lock.hpp"
#include "store/bundle_archive.hpp"

namespace khub {
namespace {

fs::path lock_in(const fs::path& project) {
    const fs::path ours = project / lock_file_name;
    return is_file(ours) ? ours : project / kernels_lock_file_name;
}

std::string commit_name(const LinkedBuild& build) {
    return fmt::format("`{}` at {:.7}", build.release().to_string(), build.commit);
}

/// Whether two links to the same build have the same mode and dependencies.
bool loads_the_same(const Link& existing, const Link& wanted) {
    return existing.mode == wanted.mode &&
           std::ranges::is_permutation(existing.dependencies, wanted.dependencies, is_same_build);
}

/// Whether `existing` already has the owners, names and `direct` flag of `wanted`, which uninstall,
/// `sync` and `khub.load` rely on.
bool has_all_claims(const Link& existing, const Link& wanted) {
    const auto has_all = [](const Strings& have, const Strings& need) {
        return std::ranges::all_of(need,
                                   [&](const std::string& item) { return contains(have, item); });
    };
    return (existing.direct || !wanted.direct) && has_all(existing.owners, wanted.owners) &&
           has_all(existing.names, wanted.names);
}

bool was_checked_alike(const Link& existing, const Link& wanted) {
    return existing.fingerprint == wanted.fingerprint && existing.stamps == wanted.stamps &&
           existing.details == wanted.details;
}

std::string damage_with_store(const Link& link, Reporter& reporter) {
    // A link made by another khub version still imports, but this version cannot list its loader's
    // files, so they are not checked.
    std::string damage = link.loader == loader_identity() ? link_damage(link)
                         : link.mode == LinkMode::cache   ? builds_damage(link)
                                                          : "";
    if (!damage.empty() || link.mode == LinkMode::copy) {
        return damage;
    }
    for (const LinkedBuild* build : builds_of(link)) {
        const Store store = store_of(*build, reporter);
        const auto receipt = store.find(key_of(*build));
        const std::vector<Damage> found = receipt ? store.check(*receipt) : std::vector<Damage>();
        if (!found.empty()) {
            return fmt::format("in `{}`, {}", build->folder.native(), found.front().to_string());
        }
    }
    return {};
}

class Linker {
public:
    Linker(const PythonEnvironment& python, const std::vector<KernelToLink>& kernels,
           const LinkOptions& options, Reporter& reporter)
        : python_(python), kernels_(kernels), options_(options), reporter_(reporter) {}

    /// Makes sure that the existing links are where Python finds them and `uv sync` does not.
    void prepare() {
        // Sweep even if no link will be written: a run killed just after linking leaves files
        // behind.
        sweep_site(python_);
        write_if_allowed([this] {
            move_links(python_, [this](const Link& link, const fs::path& place) {
                has_moved_ = true;
                add_uses(link, place / link_record_file);
            });
            if (is_folder(python_.link_folder())) {
                has_mended_path_ = write_startup_file(python_);
            }
        });
    }

    InstalledKernel link(const KernelToLink& kernel) {
        InstalledKernel result{kernel.link};
        Link& link = result.link;
        const std::optional<Link> existing =
            kernel.existing && !has_moved_ ? kernel.existing : find_link(python_, link.build.repo);
        const bool is_same = existing && is_same_build(existing->build, link.build);
        link.owners = {options_.owner};
        link.mode = options_.mode.value_or(existing ? existing->mode : mode_without_record(link));

        const bool works =
            is_same && loads_the_same(*existing, link) &&
            (link.mode == LinkMode::copy || existing->build.folder == link.build.folder) &&
            (kernel.existing || builds_damage(*existing).empty());
        const bool is_sound = works && loader_damage(*existing).empty();
        const bool serves = is_sound && has_all_claims(*existing, link);
        // In a read-only environment, keep a working link even if it lacks an owner or was made by
        // another version of khub.
        if ((serves && was_checked_alike(*existing, link)) ||
            (works && (is_sound || existing->loader != loader_identity()) &&
             access(existing->location.c_str(), W_OK) != 0)) {
            link.module = existing->module;
            link.location = existing->location;
            for (const std::string& name : existing->names) {
                add_unique(link.names, name);
            }
            result.linked = true;
        } else {
            write(result);
            result.changed &= !serves;
        }
        result.changed |= result.linked && has_mended_path_;
        record_uses(kernel, result);
        if (kernel.alias) {
            make_alias(python_, link.build.repo,
                       require_stand_in(options_.catalog(), link.build.repo), options_.owner,
                       reporter_);
        } else if (existing && options_.owner != plain_install) {
            withdraw_alias(python_, *existing, options_.owner);
        }
        return result;
    }

private:
    /// Call this before the link is in place, so that a concurrent `gc` spares the link's builds.
    void add_uses(const Link& link, const fs::path& record) const {
        for (const LinkedBuild* build : builds_of(link)) {
            if (link.mode == LinkMode::cache && is_folder(build->folder)) {
                store_of(*build, reporter_)
                    .add_use(key_of(*build), {BuildUse::Kind::environment, record});
            }
        }
    }

    void write(InstalledKernel& result) {
        Link& link = result.link;
        add_catalog_names(link, options_.catalog());
        const auto before = read_link(python_, python_name(link.build.repo.name()));
        if (before && is_dropped(*before) && !link_refusal(python_, link).empty()) {
            result.displaced_a_link = release_link(python_, *before, options_.owner);
        }
        add_uses(link, link_record_path(python_, link.build.repo));
        link.unzipped_sources = read_zipped_sources(
            is_folder(link.build.folder) || !before ? link.build.folder : folder_of(*before));
        const LinkOutcome outcome = make_link(python_, link);
        link.unzipped_sources.clear();
        link.module = outcome.module;
        result.linked = outcome.linked();
        result.changed = outcome.changed;
        if (outcome.linked()) {
            link.location = link_location(python_, outcome.module);
            if (before) {
                warn_other_projects(*before, link);
            }
            if (before && options_.owner == plain_install &&
                before->build.repo.same_as(link.build.repo) &&
                before->build.commit != link.build.commit) {
                result.replaced_commit = before->build.commit;
            }
        } else if (link.direct) {
            const std::string kernel = link.build.release().to_string();
            if (options_.mode == LinkMode::copy) {
                throw no_copies_error(outcome.refusal).with_context(fmt::format("`{}`", kernel));
            }
            reporter_.warning(fmt::format("`{}` is in the cache, but was not linked: {}", kernel,
                                          outcome.refusal));
        }
    }

    /// The default mode when the record is unreadable: a link with a `builds` folder is a copy. A
    /// link that was removed is not in `linked_modules`, and does not count.
    [[nodiscard]] LinkMode mode_without_record(const Link& link) const {
        const std::string module = python_name(link.build.repo.name());
        return is_folder(link_location(python_, module) / "builds") &&
                       !read_link(python_, module) && contains(linked_modules(python_), module)
                   ? LinkMode::copy
                   : LinkMode::cache;
    }

    /// Whether the project owns the link but no longer has its kernel or version.
    [[nodiscard]] bool is_dropped(const Link& link) const {
        return options_.owner != plain_install && is_owned_by(link, options_.owner) &&
               std::ranges::none_of(kernels_, [&link](const KernelToLink& kernel) {
                   return kernel.link.build.repo.same_as(link.build.repo) &&
                          kernel.link.build.version == link.build.version;
               });
    }

    void warn_other_projects(const Link& before, const Link& now) {
        for (const LinkedBuild* build : builds_of(before)) {
            const bool is_replaced = std::ranges::none_of(builds_of(now), [&](const auto* other) {
                return other->repo == build->repo && other->commit == build->commit;
            });
            for (const std::string& owner : is_replaced ? before.owners : Strings()) {
                std::error_code ignored;
                if (owner == plain_install || fs::equivalent(owner, options_.owner, ignored) ||
                    locks_.hear(lock_in(owner), build->commit) != Witnesses::Testimony::names_it) {
                    continue;
                }
                reporter_.warning(fmt::format(
                    "`import {}` no longer loads {}, which the project in {} pins; `khub sync` "
                    "there links that again",
                    now.module, commit_name(*build), owner));
            }
        }
    }

    [[nodiscard]] BuildUse use_by(const Link& link) const {
        return {BuildUse::Kind::environment, link_record_path(python_, link.build.repo)};
    }

    /// Runs for unchanged links too, since the environment or project may have moved or been
    /// copied.
    void record_uses(const KernelToLink& kernel, const InstalledKernel& result) const {
        const Link& link = result.link;
        const bool is_fallback = kernel.use && kernel.use->kind == BuildUse::Kind::direct;
        const bool is_used = kernel.use && (!is_fallback || (link.direct && !result.linked));
        if (is_used && is_folder(link.build.folder)) {
            store_of(link.build, reporter_).confirm_use(key_of(link.build), *kernel.use);
        }
        // The link needs uses of its own, for its dependencies too: it can outlive the project's
        // lock, and the dependencies may have no links.
        for (const LinkedBuild* build : builds_of(link)) {
            if (result.linked && link.mode == LinkMode::cache && is_folder(build->folder)) {
                store_of(*build, reporter_).confirm_use(key_of(*build), use_by(link));
            }
        }
    }

    const PythonEnvironment& python_;
    const std::vector<KernelToLink>& kernels_;
    const LinkOptions& options_;
    Reporter& reporter_;
    Witnesses locks_;
    /// Set if `prepare` moved links, which makes `KernelToLink::existing` stale.
    bool has_moved_ = false;
    bool has_mended_path_ = false;
};

}  // namespace

std::optional<Link> find_link_holding(const PythonEnvironment& python, const BuildKey& key) {
    auto link = find_link(python, key.repo);
    if (!link || link->build.commit != key.commit || link->build.variant != key.variant ||
        !builds_damage(*link).empty()) {
        return std::nullopt;
    }
    return link;
}

std::vector<InstalledKernel> link_kernels(const PythonEnvironment& python,
                                          const std::vector<KernelToLink>& kernels,
                                          const LinkOptions& options, Reporter& reporter) {
    const fs::path startup_file = python.install_folder() / startup_file_name;
    // Jupyter sets this for a notebook's Python, and so for the commands that it runs.
    const bool may_need_restart = get_variable("JPY_PARENT_PID") && !is_file(startup_file);
    Linker linker(python, kernels, options, reporter);
    linker.prepare();
    std::vector<InstalledKernel> results;
    results.reserve(kernels.size());
    for (const KernelToLink& kernel : kernels) {
        results.push_back(linker.link(kernel));
    }
    if (may_need_restart && is_file(startup_file)) {
        reporter.note("Restart the notebook once, so that its Python finds khub's links");
    }
    return results;
}

Error no_copies_error(std::string_view reason) {
    return Error(Errc::usage, fmt::format("cannot make copies in the environment: {}", reason))
        .with_hint("to fill only the cache, give `--link-mode cache` or `--no-link`");
}

Strings release_links(const PythonEnvironment& python, const fs::path& project,
                      const std::function<bool(const Link&)>& is_stale, const Strings& current) {
    if (current.empty()) {  // Otherwise `link_kernels` has just swept.
        sweep_site(python);
    }
    const std::set<std::string_view> skipped(current.begin(), current.end());
    Strings removed;
    for (const std::string& module : linked_modules(python)) {
        const auto link = skipped.contains(module) ? std::nullopt : read_link(python, module);
        if (link && is_owned_by(*link, project) && is_stale(*link) &&
            release_link(python, *link, project.native())) {
            removed.push_back(module);
        }
    }
    return removed;
}

std::string_view to_string(LinkState::Kind kind) {
    constexpr std::array names = {"ok", "missing", "drifted", "damaged"};
    return names.at(static_cast<std::size_t>(kind));
}

LinkState state_of_link(const PythonEnvironment& python, const RepoId& repo,
                        std::string_view commit, const fs::path& project, Witnesses& locks,
                        Reporter& reporter) {
    const std::string module = python_name(repo.name());
    const auto link = read_link(python, module);
    if (!link) {
        return is_folder(link_location(python, module) / "_khub")
                   ? LinkState{LinkState::Kind::damaged, "the link's record is missing or damaged"}
                   : LinkState{LinkState::Kind::missing, "it is not linked"};
    }
    if (!link->build.repo.same_as(repo) || link->build.commit != commit) {
        return {LinkState::Kind::drifted,
                fmt::format("`import {}` gives {}", module, commit_name(link->build))};
    }
    Link ours = *link;
    ours.owners = {project};
    return state_of_link(ours, std::nullopt, locks, reporter);
}

LinkState state_of_link(const Link& link, const std::optional<fs::path>& project, Witnesses& locks,
                        Reporter& reporter) {
    if (std::string damage = damage_with_store(link, reporter); !damage.empty()) {
        return {LinkState::Kind::damaged, std::move(damage)};
    }
    Strings projects = link.owners;
    std::erase(projects, plain_install);
    if (project && locks.hear(lock_in(*project), link.build.repo.to_string()) ==
                       Witnesses::Testimony::names_it) {
        projects.insert(projects.begin(), *project);
    }
    for (const std::string& folder : projects) {
        const fs::path lock = lock_in(folder);
        for (const LinkedBuild* build : builds_of(link)) {
            if (locks.hear(lock, build->commit) == Witnesses::Testimony::does_not) {
                return {LinkState::Kind::drifted,
                        fmt::format("`import {}` gives {}, which `{}` does not pin", link.module,
                                    commit_name(*build), lock.native())};
            }
        }
    }
    return {};
}

}  // namespace khub
