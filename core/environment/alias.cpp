#include "environment/alias.hpp"

#include <unistd.h>

#include <algorithm>

#include "environment/import_path.hpp"
#include "environment/link_record.hpp"
#include "environment/package_folder.hpp"
#include "environment/site_package.hpp"

namespace khub {
namespace {

constexpr std::string_view alias_record_file = "khub-alias.json";

bool was_made_as_alias(const fs::path& location) {
    return is_file(location / alias_record_file) ||
           (is_folder(location / "_khub") && !is_file(location / link_record_file));
}

/// Whether `location` still holds an alias. The record alone does not tell, because installing the
/// real package over an alias leaves the record behind.
bool is_alias(const fs::path& location) {
    if (!was_made_as_alias(location)) {
        return false;
    }
    const std::string code = read_file_if_exists(location / "__init__.py").value_or("");
    return code.empty() ? !is_overwritten(location) : contains(code, alias_record_file);
}

SiteDistribution distribution_of(const StandIn& stand_in, const RepoId& repo) {
    return {stand_in.import_name, replace_all(stand_in.distribution, "-", "_"), stand_in.version,
            fmt::format("Stands for the kernel {}; made by khub", repo.to_string())};
}

std::string record_text(const Link& link, const SiteDistribution& distribution) {
    const Value record = Value::object({{"format", link_format},
                                        {"repo", link.build.repo.to_string()},
                                        {"link", link.module},
                                        {"distribution", distribution.name},
                                        {"version", distribution.version},
                                        {"loader", loader_identity()}});
    return to_pretty_json(record) + "\n";
}

/// A member of the alias's record, or an empty string if the record is damaged.
std::string recorded(const fs::path& location, std::string_view key) {
    const fs::path file = location / alias_record_file;
    try {
        return parse_json(read_file(file), file.string()).at(key).as_string();
    } catch (const Error&) {
        return {};
    }
}

std::string alias_refusal(const PythonEnvironment& environment, const Link& link,
                          const SiteDistribution& distribution) {
    const std::string& module = distribution.module;
    if (!is_linkable_name(module) || is_reserved_module(module) ||
        environment.is_standard_module(module)) {
        return "khub never takes that name";
    }
    if (const auto occupant = find_occupant(environment, module, was_made_as_alias)) {
        const Strings owners = distributions_in(*occupant);
        // An alias would hide a namespace package's modules, such as FlashAttention 4's
        // `flash_attn.cute`.
        if (is_folder(*occupant) && !is_file(*occupant / "__init__.py") && !owners.empty()) {
            return fmt::format(
                "`{}` has modules of its own in `{}`; uninstall it, or use `import {}`",
                join(owners, "`, `"), occupant->string(), link.module);
        }
        return fmt::format("it is already installed, in `{}`", occupant->string());
    }
    const auto installed = environment.find_distribution(distribution.name);
    if (installed && path_exists(installed->folder) && !is_khub_metadata(installed->folder)) {
        return fmt::format("`{}` {} is installed", distribution.name, installed->version);
    }
    const auto rival =
        read_link(environment, recorded(link.location.parent_path() / module, "link"));
    if (rival && rival->module != link.module) {
        return fmt::format("it stands for `{}` here", rival->build.repo.to_string());
    }
    return {};
}

void report(const Link& link, const StandIn& stand_in, Reporter& reporter) {
    const std::string repo = link.build.repo.to_string();
    reporter.note(fmt::format("`import {}` now gives `{}`, as {} {}", stand_in.import_name, repo,
                              stand_in.distribution, stand_in.version));
    if (!stand_in.missing_modules.empty()) {
        reporter.warning(fmt::format("`{}` lacks `{}`; code that imports them needs the real {}",
                                     repo, join(stand_in.missing_modules, "`, `"),
                                     stand_in.distribution));
    }
}

}  // namespace

void add_catalog_names(Link& link, const Catalog& catalog) {
    for (const auto& [name, alias] : catalog.aliases()) {
        if (alias.repo.same_as(link.build.repo)) {
            add_unique(link.names, name);
        }
    }
}

const StandIn& require_stand_in(const Catalog& catalog, const RepoId& repo) {
    const StandIn* stand_in = catalog.stand_in_for(repo);
    if (stand_in == nullptr) {
        throw Error(Errc::usage, fmt::format("the catalog names no package that `{}` stands in for",
                                             repo.to_string()))
            .with_hint(
                fmt::format("leave out the alias, and use `import {}`", python_name(repo.name())));
    }
    return *stand_in;
}

bool make_alias(const PythonEnvironment& environment, const RepoId& repo, const StandIn& stand_in,
                std::string_view owner, Reporter& reporter) {
    const auto lock = lock_site(environment.install_folder());
    const SiteDistribution distribution = distribution_of(stand_in, repo);
    auto link = find_link(environment, repo);
    const std::string refusal = link ? alias_refusal(environment, *link, distribution)
                                     : fmt::format("`{}` is not linked", repo.to_string());
    if (!refusal.empty()) {
        reporter.warning(fmt::format("made no alias `{}`: {}", distribution.module, refusal));
        // If the real package was installed after the alias, the alias's metadata is now wrong.
        if (link && !link->alias.empty() && access(link->location.c_str(), W_OK) == 0) {
            remove_alias(*link);
            link->alias.clear();
            link->alias_owners.clear();
            update_link_owners(*link);
        }
        return false;
    }
    const fs::path site = link->location.parent_path();
    if (link->alias != distribution.module) {
        remove_alias(*link);
    }
    const fs::path location = site / distribution.module;
    const bool is_recorded = link->alias == distribution.module;
    // In a read-only environment, accept an existing alias even if it lacks this owner or was made
    // by another version of khub.
    if (is_recorded && access(site.c_str(), W_OK) != 0 &&
        (link->loader != loader_identity() ? is_alias(location) : alias_damage(*link).empty())) {
        return true;
    }
    // Record the alias in the link before creating it, so that removing the link always removes the
    // alias.
    if (!is_recorded || !contains(link->alias_owners, owner)) {
        link->alias = distribution.module;
        add_unique(link->alias_owners, std::string(owner));
        update_link_owners(*link);
    }

    const std::string record = record_text(*link, distribution);
    if (!package_damage(location, distribution).empty() ||
        read_file_if_exists(location / alias_record_file) != record) {
        StagedPackage package(site, distribution, "alias");
        package.write(alias_record_file, record);
        package.show_sources(stubs_folder_name(link->module),
                             fmt::format("from {} import *\n", link->module));
        package.commit();
        report(*link, stand_in, reporter);
    }
    return true;
}

bool may_have_alias(const PythonEnvironment& environment, const Link& link,
                    const StandIn& stand_in) {
    return alias_refusal(environment, link, distribution_of(stand_in, link.build.repo)).empty();
}

void withdraw_alias(const PythonEnvironment& environment, const Link& link,
                    std::string_view owner) {
    const bool has_moved = std::ranges::any_of(link.alias_owners, is_vanished_project) &&
                           access(link.location.c_str(), W_OK) == 0;
    if (!contains(link.alias_owners, owner) && !has_moved) {
        return;
    }
    const auto lock = lock_site(environment.install_folder());
    if (auto current = read_link(environment, link.module)) {
        release_alias(*current, owner);
        update_link_owners(*current);
    }
}

std::string alias_damage(const Link& link, bool hash_all) {
    const fs::path location = link.location.parent_path() / link.alias;
    if (!is_linkable_name(link.alias) || is_overwritten(location)) {
        return {};
    }
    return recorded(location, "link") == link.module
               ? listed_files_damage(location, hash_all)
               : fmt::format("`{}` is missing or damaged", (location / alias_record_file).native());
}

void remove_alias(const Link& link) {
    const fs::path site = link.location.parent_path();
    if (!is_linkable_name(link.alias) || !is_alias(site / link.alias)) {
        return;
    }
    const std::string distribution = recorded(site / link.alias, "distribution");
    remove_package(site / link.alias);
    remove_metadata(site, list_folder(site), distribution.empty() ? link.alias : distribution);
}

void move_alias(const Link& link, const fs::path& destination) {
    const fs::path location = link.location.parent_path() / link.alias;
    if (is_linkable_name(link.alias) && (is_alias(location) || !path_exists(location))) {
        const fs::path current = path_exists(location) ? location : destination / link.alias;
        const std::string distribution = recorded(current, "distribution");
        move_package(location, distribution.empty() ? link.alias : distribution, destination);
    }
}

void release_alias(Link& link, std::string_view owner) {
    const auto leaves = [owner](const std::string& recorded) {
        return recorded == owner || (owner != plain_install && is_vanished_project(recorded));
    };
    if (std::erase_if(link.alias_owners, leaves) > 0 && link.alias_owners.empty()) {
        remove_alias(link);
        link.alias.clear();
    }
}

}  // namespace khub
