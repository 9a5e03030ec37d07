#include "environment/link.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/json.hpp"
#include "environment/alias.hpp"
#include "environment/import_path.hpp"
#include "environment/link_record.hpp"
#include "environment/python_names.hpp"
#include "environment/site_package.hpp"
#include "format/spec.hpp"

namespace khub {
namespace {

constexpr std::string_view distribution_prefix = "khub_kernel_";

std::string module_of(const Link& link) {
    return link.module.empty() ? python_name(link.build.repo.name()) : link.module;
}

std::string describe(const LinkedBuild& build) {
    return build.version ? fmt::format("{}@{}", build.repo.to_string(), *build.version)
                         : fmt::format("{}@rev:{}", build.repo.to_string(), build.revision);
}

SiteDistribution distribution_of(const Link& link) {
    // No index holds a version with a local part, so `pip install -r` of a frozen environment
    // cannot fetch a stranger's package of this name.
    std::string version = fmt::format("{}+khub", link.build.version.value_or(0));
    if (is_commit_id(link.build.commit)) {
        version += ".g" + link.build.commit.substr(0, 7);
    }
    return {link.module, std::string(distribution_prefix) + link.module, version,
            fmt::format("The kernel {}, linked by khub", link.build.repo.to_string())};
}

std::string name_refusal(const PythonEnvironment& environment, const std::string& module) {
    if (is_reserved_module(module)) {
        return fmt::format("the name `{}` is reserved", module);
    }
    if (!is_linkable_name(module)) {
        return fmt::format("`{}` cannot be the name of a Python package", module);
    }
    if (environment.is_standard_module(module)) {
        return fmt::format("`{}` is a module of Python's standard library", module);
    }
    return {};
}

/// Why a name that could be linked is not free here.
std::string occupant_refusal(const PythonEnvironment& environment, const std::string& module) {
    const fs::path& site = environment.install_folder();
    const Strings linked = linked_modules(site);
    for (const std::string& other : linked) {
        if (other != module &&
            normalized_distribution_name(other) == normalized_distribution_name(module)) {
            return fmt::format("pip could not tell `{}` from the linked `{}`", module, other);
        }
    }
    // A link that has lost its record is still known by its metadata and its loader.
    const bool is_ours = is_file(site / module / link_record_file) ||
                         (contains(linked, module) && is_folder(site / module / "_khub"));
    const auto occupant = find_occupant(environment, module, is_ours);
    if (!occupant) {
        return {};
    }
    return fmt::format("`{}` is already importable, from `{}`", module, occupant->string());
}

bool is_same_release(const LinkedBuild& one, const LinkedBuild& other) {
    return one.repo.same_as(other.repo) && one.version == other.version &&
           (one.version || one.revision == other.revision);
}

/// Whether the link is a project's alone, and that project asks again: its lock then decides.
bool is_own_project_link(const Link& existing, const Link& wanted) {
    return existing.owners == wanted.owners && !contains(wanted.owners, plain_install);
}

std::string rival_refusal(const Link& existing, const Link& wanted) {
    const bool same_repo = existing.build.repo.same_as(wanted.build.repo);
    const bool may_replace = wanted.direct ? same_repo || !existing.direct
                                           : is_same_release(existing.build, wanted.build);
    if (may_replace) {
        return {};
    }
    return fmt::format("`{}` is the name of `{}` here; `khub uninstall {}` frees it",
                       existing.module, describe(existing.build), existing.build.repo.to_string());
}

void inherit(Link& link, const Link& existing) {
    if (existing.direct && !is_own_project_link(existing, link)) {
        link.direct = true;
    }
    for (const std::string& owner : existing.owners) {
        add_unique(link.owners, owner);
    }
    for (const std::string& name : existing.names) {
        add_unique(link.names, name);
    }
    link.alias = existing.alias;
    link.alias_owners = existing.alias_owners;
}

/// The record names the framework's version, so it is out of date when that changes.
void stamp_framework(const PythonEnvironment& environment, Link& link) {
    for (const LinkedBuild* build : builds_of(link)) {
        if (const InstalledFramework* framework = framework_of(environment, *build)) {
            link.stamps.add(framework->version_file);
        }
    }
}

/// Whether all but the record and the stamps can stay, which spares copying the builds again.
bool has_same_files(const Link& existing, const Link& link) {
    return existing.build == link.build && existing.dependencies == link.dependencies &&
           existing.mode == link.mode && link_damage(existing).empty() &&
           is_file(existing.location / link_stamps_file);
}

/// The build's folder; or, in an image that has left the cache out, some link's copy of it.
fs::path files_of(const PythonEnvironment& environment, const LinkedBuild& build) {
    for (const Link& link :
         is_folder(build.folder) ? std::vector<Link>() : list_links(environment)) {
        const auto builds = builds_of(link);
        for (std::size_t index = 0; link.mode == LinkMode::copy && index < builds.size(); ++index) {
            const LinkedBuild& copied = *builds[index];
            if (copied.repo == build.repo && copied.commit == build.commit &&
                copied.version == build.version && copied.variant == build.variant) {
                return link.location / copy_folder(index, copied);
            }
        }
    }
    return build.folder;
}

void write_link(const PythonEnvironment& environment, const Link& link, std::string_view record) {
    StagedPackage package(environment.install_folder(), distribution_of(link), "link");
    package.write(link_record_file, record);
    package.write(link_stamps_file, link.stamps.text());
    const auto builds = builds_of(link);
    for (std::size_t index = 0; link.mode == LinkMode::copy && index < builds.size(); ++index) {
        package.copy_tree(files_of(environment, *builds[index]),
                          copy_folder(index, *builds[index]));
    }
    package.commit();
}

void remove_locked(const Link& link) {
    const fs::path site = link.location.parent_path();
    remove_alias(link);
    remove_package(link.location);
    remove_metadata(site, distribution_of(link).name);
}

LinkOutcome make_locked(const PythonEnvironment& environment, Link link) {
    LinkOutcome outcome{link_refusal(environment, link), link.module, false};
    if (!outcome.linked()) {
        return outcome;
    }
    const auto existing = read_link(environment, link.module);
    link.alias.clear();
    link.alias_owners.clear();
    if (existing && existing->build.repo.same_as(link.build.repo)) {
        inherit(link, *existing);
    } else if (existing) {
        remove_alias(*existing);
    }
    std::ranges::sort(link.owners);
    std::ranges::sort(link.names);
    stamp_framework(environment, link);
    for (const LinkedBuild* build : builds_of(link)) {
        // Another link's copy may be removed at any time, so it cannot be referred to.
        if (files_of(environment, *build) != build->folder) {
            link.mode = LinkMode::copy;
        }
    }

    // On one line, since every run parses it.
    const std::string record = to_json(write_link_record(environment, link)) + "\n";
    if (existing && has_same_files(*existing, link)) {
        outcome.changed = read_file_if_exists(link.location / link_record_file) != record;
        replace_file(link.location / link_stamps_file, link.stamps.text());
        replace_file(link.location / link_record_file, record);
    } else {
        outcome.changed = true;
        write_link(environment, link, record);
    }
    return outcome;
}

}  // namespace

std::string_view to_string(LinkMode mode) {
    return mode == LinkMode::copy ? "copy" : "cache";
}

LinkMode parse_link_mode(std::string_view text) {
    if (text != "cache" && text != "copy") {
        throw Error(Errc::usage, fmt::format("`{}` is not a link mode", text))
            .with_hint("use `cache` or `copy`");
    }
    return text == "copy" ? LinkMode::copy : LinkMode::cache;
}

std::string link_refusal(const PythonEnvironment& environment, const Link& link) {
    const std::string module = module_of(link);
    std::string refusal = name_refusal(environment, module);
    if (refusal.empty()) {
        refusal = occupant_refusal(environment, module);
    }
    if (!refusal.empty()) {
        return refusal;
    }
    const auto existing = read_link(environment, module);
    return existing ? rival_refusal(*existing, link) : "";
}

LinkOutcome make_link(const PythonEnvironment& environment, Link link) {
    link.module = module_of(link);
    link.location = environment.install_folder() / link.module;
    link.loader = loader_identity();
    try {
        const auto lock = lock_site(environment.install_folder());
        return make_locked(environment, link);
    } catch (const Error& error) {
        if (error.os_code() != EACCES && error.os_code() != EROFS) {
            throw;
        }
        throw error.with_context(fmt::format("cannot link `{}`", link.build.repo.to_string()))
            .with_hint("choose an environment of your own with `--python`, or pass `--no-link`");
    }
}

Strings linked_modules(const fs::path& site) {
    Strings modules;
    for (const std::string& entry : list_folder(site)) {
        if (entry.starts_with(distribution_prefix) && entry.ends_with(".dist-info")) {
            add_unique(modules, split(entry.substr(distribution_prefix.size()), '-').front());
        }
    }
    std::ranges::sort(modules);
    return modules;
}

std::vector<Link> list_links(const PythonEnvironment& environment) {
    std::vector<Link> links;
    for (const std::string& module : linked_modules(environment.install_folder())) {
        if (auto link = read_link(environment, module)) {
            links.push_back(std::move(*link));
        }
    }
    return links;
}

std::optional<Link> read_link(const PythonEnvironment& environment, std::string_view module) {
    return is_linkable_name(module) ? read_link_record(environment.install_folder() / module)
                                    : std::nullopt;
}

std::optional<Link> find_link(const PythonEnvironment& environment, const RepoId& repo) {
    auto link = read_link(environment, python_name(repo.name()));
    return link && link->build.repo.same_as(repo) ? link : std::nullopt;
}

fs::path link_record_path(const PythonEnvironment& environment, const RepoId& repo) {
    return environment.install_folder() / python_name(repo.name()) / link_record_file;
}

std::string link_staleness(const Link& link) {
    const auto changed = link.stamps.first_changed();
    return changed ? fmt::format("`{}` has changed", *changed) : link_damage(link);
}

std::string link_damage(const Link& link) {
    const auto builds = builds_of(link);
    for (std::size_t index = 0; index < builds.size(); ++index) {
        const fs::path folder = link.mode == LinkMode::copy
                                    ? link.location / copy_folder(index, *builds[index])
                                    : builds[index]->folder;
        if (!is_folder(folder)) {
            return fmt::format("`{}` is gone", folder.string());
        }
    }
    if (link.loader != loader_identity()) {
        return "another version of khub made the link";
    }
    return is_package_whole(link.location, distribution_of(link)) ? "" : "the link has lost files";
}

void remove_link(const PythonEnvironment& environment, const Link& link) {
    const auto lock = lock_site(environment.install_folder());
    if (const auto current = read_link(environment, link.module)) {
        remove_locked(*current);
    }
}

bool release_link(const PythonEnvironment& environment, const Link& link, std::string_view owner) {
    const auto lock = lock_site(environment.install_folder());
    auto current = read_link(environment, link.module);
    if (!current || std::erase(current->owners, owner) == 0) {
        return false;
    }
    if (current->owners.empty()) {
        remove_locked(*current);
        return true;
    }
    release_alias(*current, owner);
    update_link_owners(*current);
    return false;
}

}  // namespace khub
