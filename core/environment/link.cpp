#include "environment/link.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/file_lock.hpp"
#include "environment/alias.hpp"
#include "environment/import_path.hpp"
#include "environment/link_copies.hpp"
#include "environment/link_record.hpp"
#include "environment/package_folder.hpp"
#include "environment/site_package.hpp"
#include "environment/startup_file.hpp"
#include "format/kernels_lock.hpp"
#include "format/lock.hpp"

namespace khub {
namespace {

constexpr std::string_view distribution_prefix = "khub_kernel_";
/// Either the record or the `.dist-info` identifies a link, since one of them may be lost.
/// `described` lists the modules that have a `.dist-info`.
bool is_link_package(const fs::path& site, const std::string& module, const Strings& described) {
    return is_file(site / module / link_record_file) ||
           (std::ranges::binary_search(described, module) && is_folder(site / module / "_khub"));
}

std::string owner_mark(const std::string& folder, const std::string& owner) {
    struct stat status{};
    stat(folder.c_str(), &status);
    return fmt::format("{}:{}", status.st_ino, owner);
}

std::string module_of(const Link& link) {
    return link.module.empty() ? python_name(link.build.repo.name()) : link.module;
}

SiteDistribution distribution_of(const Link& link) {
    // Public indexes refuse versions with a local part, so `pip install -r` on the output of `pip
    // freeze` cannot fetch a stranger's package of this name.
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

/// Why the valid module name `module` is taken in this environment, or empty if it is free.
std::string occupant_refusal(const PythonEnvironment& environment, const std::string& module) {
    for (const std::string& other : linked_modules(environment)) {
        if (other != module &&
            normalized_distribution_name(other) == normalized_distribution_name(module)) {
            return fmt::format("pip could not tell `{}` from the linked `{}`", module, other);
        }
    }
    const auto occupant = find_occupant(environment, module, [&module](const fs::path& place) {
        return is_link_package(place.parent_path(), module, linked_modules(place.parent_path())) ||
               is_file(old_copies_marker(place));
    });
    if (!occupant) {
        return {};
    }
    return fmt::format("`{}` is already importable, from `{}`", module, occupant->string());
}

bool is_same_release(const LinkedBuild& one, const LinkedBuild& other) {
    return one.repo.same_as(other.repo) && one.version == other.version &&
           (one.version || one.revision == other.revision);
}

/// Whether the existing link belongs only to the project that now asks for it. In that case the
/// project's lock decides whether the link is direct.
bool is_own_project_link(const Link& existing, const Link& wanted) {
    return (existing.owners.empty() || existing.owners == wanted.owners) &&
           !contains(wanted.owners, plain_install);
}

std::string rival_refusal(const Link& existing, const Link& wanted) {
    const bool same_repo = existing.build.repo.same_as(wanted.build.repo);
    const bool may_replace = wanted.direct ? same_repo || !existing.direct
                                           : is_same_release(existing.build, wanted.build);
    if (may_replace) {
        return {};
    }
    return fmt::format("`{}` is the name of `{}` here; `khub uninstall {}` frees it",
                       existing.module, existing.build.release().to_string(),
                       existing.build.repo.to_string());
}

void inherit(Link& link, Link existing) {
    std::erase_if(existing.owners, [&link](const std::string& owner) {
        return !contains(link.owners, owner) && is_vanished_project(owner);
    });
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

/// The record states the framework's version, so upgrading the framework must make the link stale.
void stamp_framework(const PythonEnvironment& environment, Link& link) {
    for (const LinkedBuild* build : builds_of(link)) {
        if (const InstalledFramework* framework = framework_of(environment, *build)) {
            link.stamps.add(framework->version_file);
        }
    }
}

/// Whether the existing link's files can stay, so that only the record and the stamps need writing.
bool has_same_files(const Link& existing, const Link& link) {
    return existing.build == link.build && existing.dependencies == link.dependencies &&
           existing.mode == link.mode && builds_damage(existing).empty() &&
           loader_damage(existing).empty() && is_file(existing.location / link_stamps_file);
}

/// The name under which the build's module is loaded, or empty if a file of that name would hide
/// another module.
std::string free_loaded_name(const PythonEnvironment& environment, const Link& link) {
    const std::string name = loaded_name(link.build, folder_to_copy(environment, link.build));
    if (name.empty() || environment.is_standard_module(name)) {
        return {};
    }
    const auto other = environment.find_module(name);
    return !other || *other == link.location.parent_path() / (name + ".py") ? name : "";
}

void show_sources(const PythonEnvironment& environment, const Link& link, StagedPackage& package) {
    if (!link.unzipped_sources.empty()) {
        for (const auto& [path, text] : link.unzipped_sources) {
            package.write("sources" / fs::path(path), text);
        }
        package.show_sources(fs::path(link.module) / "sources",
                             link.unzipped_sources.at("__init__.py"));
        return;
    }
    const fs::path files = folder_to_copy(environment, link.build);
    if (const auto below =
            find_package_folder(list_files(files), {python_name(link.build.repo.name())})) {
        const fs::path build =
            link.mode == LinkMode::copy ? link.module / copy_folder(link, 0) : link.build.folder;
        package.show_sources(below->empty() ? build : build / *below,
                             read_file(files / *below / "__init__.py"));
    }
}

void write_link(const PythonEnvironment& environment, const Link& link, std::string_view record) {
    StagedPackage package(link.location.parent_path(), distribution_of(link), "link");
    show_sources(environment, link, package);
    package.add_finder_module(free_loaded_name(environment, link));
    const auto builds = builds_of(link);
    for (std::size_t index = 0; link.mode == LinkMode::copy && index < builds.size(); ++index) {
        const fs::path copy = copy_folder(link, index);
        const fs::path source = folder_to_copy(environment, *builds[index]);
        if (source == link.location / copy) {
            package.keep_tree(copy);
        } else {
            package.copy_tree(source, copy);
        }
    }
    package.write(link_stamps_file, link.stamps.text());
    package.write(link_record_file, record);
    // A running program opens a copy's files by path, so a package with copies is updated in place.
    const bool has_copies = is_folder(link.location / "builds");
    if (has_copies) {
        write_file(old_copies_marker(link.location), "");
    }
    package.commit(has_copies);
    if (path_exists(old_copies_marker(link.location))) {
        retire_copies(link.location);
    }
}

/// `entries` is the listing of the folder that the link is in.
void remove_locked(const Link& link, const Strings& entries) {
    remove_alias(link);
    if (is_overwritten(link.location)) {
        remove_tree(link.location / link_record_file);
        remove_tree(link.location / link_stamps_file);
    } else if (has_held_copy(link.location)) {
        write_file(old_copies_marker(link.location), "");
        replace_file(link.location / "__init__.py", removed_stub);
        remove_tree(link.location.parent_path() / stubs_folder_name(link.module));
        remove_tree(link.location / link_record_file);
    } else {
        remove_package(link.location);
        remove_tree(old_copies_marker(link.location));
    }
    remove_metadata(link.location.parent_path(), entries, distribution_of(link).name);
}

/// A container image may hold an environment without its project, so a missing project's lock
/// normally stays bound. Unbind it when the user removes or replaces one of that project's links.
void unbind_vanished_owners(const PythonEnvironment& environment, const Link& link) {
    for (const std::string& owner : link.owners) {
        if (is_vanished_project(owner)) {
            bind_plan(environment, owner, std::nullopt);
        }
    }
}

LinkOutcome make_locked(const PythonEnvironment& environment, Link link) {
    LinkOutcome outcome{link_refusal(environment, link), link.module, false};
    if (!outcome.linked()) {
        return outcome;
    }
    const auto existing = read_link(environment, link.module);
    if (existing && !is_same_build(existing->build, link.build)) {
        unbind_vanished_owners(environment, *existing);
    }
    link.location = link_location(environment, link.module);
    write_startup_file(environment);
    link.copies.clear();
    link.owner_marks.clear();
    link.alias.clear();
    link.alias_owners.clear();
    if (existing && existing->build.repo.same_as(link.build.repo)) {
        inherit(link, *existing);
    } else if (existing) {
        remove_alias(*existing);
    }
    std::ranges::sort(link.owners);
    std::ranges::sort(link.names);
    for (const std::string& owner : link.owners) {
        if (owner != plain_install) {
            link.owner_marks.push_back(owner_mark(owner, owner));
        }
    }
    stamp_framework(environment, link);
    for (const LinkedBuild* build : builds_of(link)) {
        // If only another link's copy has the build, copy it too: that link may be removed at any
        // time.
        if (!is_folder(build->folder) && folder_to_copy(environment, *build) != build->folder) {
            link.mode = LinkMode::copy;
        }
    }

    const std::string record = link_record_text(write_link_record(environment, link));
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

std::array<fs::path, 2> folders_with_links(const PythonEnvironment& environment) {
    return {environment.install_folder(), environment.link_folder()};
}

Strings sorted_once(Strings names) {
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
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
    if (const Version oldest = Version::parse("3.9"); environment.version() < oldest) {
        return fmt::format(
            "links need Python {} or newer, and `{}` has {}; choose another with `--python`",
            oldest.to_string(), environment.prefix().string(), environment.version().to_string());
    }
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
            modules.push_back(split(entry.substr(distribution_prefix.size()), '-').front());
        }
    }
    return sorted_once(std::move(modules));
}

Strings linked_modules(const PythonEnvironment& environment) {
    Strings modules;
    for (const fs::path& site : folders_with_links(environment)) {
        std::ranges::move(linked_modules(site), std::back_inserter(modules));
    }
    return sorted_once(std::move(modules));
}

Strings list_link_modules(const PythonEnvironment& environment) {
    Strings modules;
    for (const fs::path& site : folders_with_links(environment)) {
        const Strings described = linked_modules(site);
        std::ranges::copy_if(
            list_folder(site), std::back_inserter(modules), [&](const std::string& name) {
                return is_linkable_name(name) && is_link_package(site, name, described);
            });
    }
    return sorted_once(std::move(modules));
}

std::vector<Link> list_links(const PythonEnvironment& environment) {
    std::vector<Link> links;
    for (const std::string& module : list_link_modules(environment)) {
        if (auto link = read_link(environment, module)) {
            links.push_back(std::move(*link));
        }
    }
    return links;
}

std::optional<Link> read_link(const PythonEnvironment& environment, std::string_view module) {
    auto link = is_linkable_name(module) ? read_link_record(link_location(environment, module))
                                         : std::nullopt;
    if (link) {
        link->install_folder = environment.install_folder();
    }
    return link;
}

std::optional<Link> find_link(const PythonEnvironment& environment, const RepoId& repo) {
    auto link = read_link(environment, python_name(repo.name()));
    return link && link->build.repo.same_as(repo) ? link : std::nullopt;
}

fs::path link_location(const PythonEnvironment& environment, std::string_view module) {
    // A link that an older khub made in the install folder wins, because that folder comes first on
    // Python's path.
    fs::path older = environment.install_folder() / module;
    return is_file(older / link_record_file) || is_file(older / link_stamps_file)
               ? older
               : environment.link_folder() / module;
}

fs::path link_record_path(const PythonEnvironment& environment, const RepoId& repo) {
    return link_location(environment, python_name(repo.name())) / link_record_file;
}

std::string link_staleness(const Link& link) {
    const auto changed = link.stamps.first_changed();
    return changed ? fmt::format("`{}` has changed", *changed) : link_damage(link);
}

std::string link_damage(const Link& link, bool hash_all) {
    for (const auto check : {builds_damage, loader_damage, alias_damage}) {
        if (std::string damage = check(link, hash_all); !damage.empty()) {
            return damage;
        }
    }
    const fs::path site = link.location.parent_path();
    return site != link.install_folder ? startup_file_damage(link.install_folder, site) : "";
}

std::string builds_damage(const Link& link, bool hash_all) {
    if (!link.record_is_sound) {
        return fmt::format("`{}` was changed", (link.location / link_record_file).native());
    }
    const auto builds = builds_of(link);
    for (std::size_t index = 0; index < builds.size(); ++index) {
        if (link.mode == LinkMode::cache && !is_folder(builds[index]->folder)) {
            return fmt::format("`{}` is gone", builds[index]->folder.native());
        }
        std::string damage = link.mode == LinkMode::copy ? copy_damage(link, index, hash_all) : "";
        if (!damage.empty()) {
            return damage;
        }
    }
    return {};
}

std::string loader_damage(const Link& link, bool hash_all) {
    if (link.location.parent_path() != link.install_folder) {
        if (const auto hiding = find_hiding_module(link.install_folder, link.module)) {
            return fmt::format("`{}` hides the link", hiding->native());
        }
    }
    return link.loader == loader_identity()
               ? package_damage(link.location, distribution_of(link), hash_all)
               : "another version of khub made the link";
}

bool is_vanished_project(const std::string& owner) {
    const auto lacks = [&owner](std::string_view name) {
        std::error_code ignored;
        return fs::status(fs::path(owner) / name, ignored).type() == fs::file_type::not_found;
    };
    return owner != plain_install && lacks(lock_file_name) && lacks(kernels_lock_file_name);
}

bool is_owned_by(const Link& link, const std::string& owner) {
    return std::ranges::any_of(link.owners, [&](const std::string& recorded) {
        return recorded == owner || (contains(link.owner_marks, owner_mark(owner, recorded)) &&
                                     is_vanished_project(recorded));
    });
}

void remove_links(const PythonEnvironment& environment, const std::vector<Link>& links) {
    sweep_site(environment);
    const auto lock = lock_site(environment.install_folder());
    std::map<fs::path, Strings> entries;
    for (const fs::path& site : folders_with_links(environment)) {
        entries[site] = list_folder(site);
    }
    for (const Link& link : links) {
        if (const auto current = read_link(environment, link.module)) {
            unbind_vanished_owners(environment, *current);
            remove_locked(*current, entries[current->location.parent_path()]);
        }
    }
    remove_unused_startup_file(environment);
}

bool release_link(const PythonEnvironment& environment, const Link& link, std::string_view owner) {
    const auto lock = lock_site(environment.install_folder());
    auto current = read_link(environment, link.module);
    if (!current || !is_owned_by(*current, std::string(owner))) {
        return false;
    }
    std::erase_if(current->owners, [owner](const std::string& recorded) {
        return recorded == owner || (owner != plain_install && is_vanished_project(recorded));
    });
    if (current->owners.empty()) {
        remove_locked(*current, list_folder(current->location.parent_path()));
        remove_unused_startup_file(environment);
        return true;
    }
    release_alias(*current, owner);
    update_link_owners(*current);
    return false;
}

void sweep_site(const PythonEnvironment& environment) {
    for (const fs::path& site : folders_with_links(environment)) {
        for (const std::string& name : list_folder(site)) {
            try {
                // Test the name first: building a path for every package would slow a run that has
                // nothing to do.
                if (name.starts_with(temporary_prefix) && is_abandoned_temporary(site / name)) {
                    remove_tree(site / name);
                } else if (name.starts_with(old_copies_prefix) &&
                           is_linkable_name(name.substr(old_copies_prefix.size()))) {
                    const auto lock = lock_site(environment.install_folder());
                    retire_copies(site / name.substr(old_copies_prefix.size()));
                }
            } catch (const Error&) {
                // The environment is read-only, or another user's.
            }
        }
    }
}

void move_links(const PythonEnvironment& environment,
                const std::function<void(const Link&, const fs::path&)>& before) {
    const fs::path& site = environment.install_folder();
    const Strings modules = linked_modules(site);
    if (modules.empty() || access(site.c_str(), W_OK) != 0) {
        return;
    }
    const auto lock = lock_site(site);
    for (const std::string& module : modules) {
        const fs::path location = site / module;
        const fs::path destination = environment.link_folder() / module;
        if (has_held_copy(location) || has_held_copy(destination) || is_overwritten(location)) {
            continue;
        }
        write_startup_file(environment);
        if (const auto link = read_link_record(location)) {
            before(*link, destination);
            move_alias(*link, environment.link_folder());
        }
        move_package(location, std::string(distribution_prefix) + module,
                     environment.link_folder());
    }
}

}  // namespace khub
