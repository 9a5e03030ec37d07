#include "format/project_file.hpp"

#include <algorithm>

#include "base/toml.hpp"
#include "format/fields.hpp"

namespace khub {
namespace {

template <typename Entry>
auto place_of_name(const std::vector<Entry>& entries, std::string_view name) {
    return std::ranges::lower_bound(entries, to_lower(name), {},
                                    [](const Entry& entry) { return to_lower(entry.name); });
}

template <typename Entry>
const Entry* find_named(const std::vector<Entry>& entries, std::string_view name) {
    const auto found = place_of_name(entries, name);
    return found != entries.end() && to_lower(found->name) == to_lower(name) ? &*found : nullptr;
}

template <typename Entry>
void insert_by_name(std::vector<Entry>& entries, std::type_identity_t<Entry> entry) {
    const auto place = place_of_name(entries, entry.name);
    entries.insert(place, std::move(entry));
}

/// Returns `place`, an error that has a file position, with the notes and hint of `error`.
Error located(const Error& error, const Error& place) {
    return place.with_notes(error.notes()).with_hint(error.hint());
}

/// Whether the text is a range with dotted numbers, such as `>=0.0.2`. A bare `1.0` is treated as a
/// mistyped major version instead.
bool is_tag_range(std::string_view text) {
    return contains(text, ".") && text.find_first_of("<>=~!") != std::string_view::npos;
}

void read_version(const Value& value, Request& request) {
    if (!value.is_integer() && !value.is_string()) {
        throw value
            .error(
                fmt::format("the version of `{}` must be a whole number or a range", request.name))
            .with_hint("write a major version such as `2`, or a range such as `\">=2,<4\"`");
    }
    const std::string text = value.is_integer() ? std::to_string(value.as_integer())
                                                : std::string(trim(value.as_string()));
    if (is_tag_range(text)) {
        request.tag_range = replace_all(text, " ", "");
    } else if (text != "*") {
        try {
            request.versions = VersionRange::parse(text);
        } catch (const Error& error) {
            throw located(error, value.error(error.message()));
        }
    }
}

void require_kernel_name(const Value& entry) {
    try {
        const std::string& name = entry.key();
        RepoId::parse(contains(name, "/") ? name : fmt::format("{}/{}", default_owner, name));
    } catch (const Error& error) {
        throw located(error, entry.key_error(error.message()));
    }
}

ProjectDependency read_dependency(const Value& entry) {
    require_kernel_name(entry);
    ProjectDependency dependency;
    if (!entry.is_object()) {
        dependency.name = entry.key();
        read_version(entry, dependency);
        return dependency;
    }
    entry.refuse_unknown_keys(
        {"version", "revision", "targets", "when", "backend", "hub", "alias"});
    static_cast<Request&>(dependency) = read_request(entry.key(), entry);
    dependency.hub = entry.optional_string("hub");
    dependency.alias = entry.optional_bool("alias").value_or(false);
    return dependency;
}

void require_known_targets(const ProjectFile& project, const ProjectDependency& dependency,
                           const Value& entry) {
    for (const std::string& name : dependency.targets) {
        if (project.find_target(name) == nullptr) {
            const std::string suggestion = did_you_mean(name, project.target_names());
            throw entry.at("targets")
                .error(
                    fmt::format("`{}` is limited to the target `{}`, which is not in `[targets]`",
                                dependency.name, name))
                .with_hint(suggestion.empty()
                               ? fmt::format("add it as `{} = \"SPEC\"`", toml_key(name))
                               : suggestion);
        }
    }
}

void read_targets(const Value& tables, ProjectFile& project) {
    for (const Value& entry : tables.members_or_empty("targets")) {
        try {
            require_valid_target_name(entry.key());
        } catch (const Error& error) {
            throw located(error, entry.key_error(error.message()));
        }
        if (project.find_target(entry.key()) != nullptr) {
            throw entry.key_error(fmt::format("the target `{}` is listed twice", entry.key()));
        }
        if (!entry.is_string() && !entry.is_object()) {
            throw entry.error(
                fmt::format("the target `{}` must be a string or a table", entry.key()));
        }
        insert_by_name(project.targets, {entry.key(), entry});
    }
}

Error listed_twice(const Value& entry) {
    return entry.key_error(fmt::format("the dependency `{}` is listed twice", entry.key()))
        .with_note("names do not depend on letter case");
}

/// khub's own entry may narrow what `[tool.kernels.dependencies]` says, but not contradict it.
void merge_kernels_entry(const Value& entry, ProjectFile& project) {
    ProjectDependency dependency = read_dependency(entry);
    dependency.from_kernels_table = true;
    const ProjectDependency* own = project.find_dependency(dependency.name);
    if (own == nullptr) {
        insert_by_name(project.dependencies, std::move(dependency));
        return;
    }
    if (own->from_kernels_table) {
        throw listed_twice(entry);
    }
    const auto version = dependency.versions.exact();
    if (version && (own->revision || !own->versions.allows(*version))) {
        throw entry
            .error(fmt::format("`[tool.kernels.dependencies]` asks for `{}`, but khub's "
                               "dependencies ask for `{}`",
                               dependency.to_string(), own->to_string()))
            .with_hint("make the two agree, or remove one");
    }
}

}  // namespace

std::string Request::to_string() const {
    if (revision) {
        return fmt::format("{}@rev:{}", name, *revision);
    }
    if (tag_range) {
        return fmt::format("{}@{}", name, *tag_range);
    }
    return versions.is_any() ? name : fmt::format("{}@{}", name, versions.to_string());
}

bool Request::same_as(const Request& other) const {
    return to_lower(name) == to_lower(other.name) && versions == other.versions &&
           revision == other.revision && tag_range == other.tag_range && targets == other.targets &&
           when == other.when && backend == other.backend;
}

ProjectFile ProjectFile::read(const Value* tables, const Value* kernels_table) {
    ProjectFile project;
    if (tables != nullptr) {
        tables->refuse_unknown_keys(
            {"format", "dependencies", "targets", "hub", "hubs", "catalogs", "trust", "package"});
        require_at_most(max_project_targets, *tables, {"targets"});
        require_at_most(max_locked_kernels, *tables, {"dependencies"});
        read_targets(*tables, project);
        for (const Value& entry : tables->members_or_empty("dependencies")) {
            ProjectDependency dependency = read_dependency(entry);
            if (project.find_dependency(dependency.name) != nullptr) {
                throw listed_twice(entry);
            }
            require_known_targets(project, dependency, entry);
            insert_by_name(project.dependencies, std::move(dependency));
        }
    }
    if (kernels_table != nullptr) {
        if (kernels_table->members().size() > max_locked_kernels) {
            throw kernels_table->key_error(
                fmt::format("`dependencies` has more than {} entries", max_locked_kernels));
        }
        for (const Value& entry : kernels_table->members()) {
            if (entry.is_object()) {
                throw entry.error(fmt::format("the version of `{}` must be a number", entry.key()))
                    .with_hint("a dependency with options belongs in `[tool.khub.dependencies]`");
            }
            merge_kernels_entry(entry, project);
        }
    }
    return project;
}

const ProjectDependency* ProjectFile::find_dependency(std::string_view name) const {
    return find_named(dependencies, name);
}

const ProjectTarget* ProjectFile::find_target(std::string_view name) const {
    return find_named(targets, name);
}

Strings ProjectFile::target_names() const {
    Strings names;
    for (const ProjectTarget& target : targets) {
        names.push_back(target.name);
    }
    return names;
}

Request read_request(std::string name, const Value& table) {
    Request request;
    request.name = std::move(name);
    const Value* version = table.find("version");
    if (version != nullptr) {
        read_version(*version, request);
    }
    if (const Value* revision = table.find("revision")) {
        if (version != nullptr) {
            throw revision->key_error(
                fmt::format("`{}` has both a `version` and a `revision`", request.name));
        }
        request.revision = revision->as_string();
        try {
            require_valid_revision(*request.revision);
        } catch (const Error& error) {
            throw located(error, revision->error(error.message()));
        }
    }
    if (const Value* targets = table.find("targets")) {
        require_at_most(max_project_targets, table, {"targets"});
        for (const std::string& target :
             targets->is_string() ? Strings{targets->as_string()} : targets->as_strings()) {
            add_unique(request.targets, to_lower(target));
        }
        if (request.targets.empty()) {
            throw targets->error(fmt::format("the `targets` of `{}` are empty", request.name))
                .with_hint("leave `targets` out for a dependency that every machine gets");
        }
        std::sort(request.targets.begin(), request.targets.end());
    }
    if (const Value* when = table.find("when")) {
        request.when = *when;
    }
    if (const auto backend = table.optional_string("backend")) {
        request.backend = to_lower(trim(*backend));
    }
    return request;
}

Value write_request(const Request& request) {
    Value table = Value::object();
    if (request.revision) {
        table.set("revision", *request.revision);
    } else if (request.tag_range) {
        table.set("version", *request.tag_range);
    } else if (const auto version = request.versions.exact()) {
        table.set("version", *version);
    } else {
        table.set("version", request.versions.to_string());
    }
    if (!request.targets.empty()) {
        table.set("targets", request.targets);
    }
    if (!request.when.is_null()) {
        table.set("when", request.when);
    }
    if (request.backend) {
        table.set("backend", *request.backend);
    }
    return table;
}

Value write_dependency(const ProjectDependency& dependency) {
    Value table = write_request(dependency);
    if (dependency.hub) {
        table.set("hub", *dependency.hub);
    }
    if (dependency.alias) {
        table.set("alias", true);
    }
    const Value* version = table.find("version");
    return version != nullptr && table.members().size() == 1 ? *version : table;
}

void require_valid_target_name(std::string_view name) {
    const auto is_alphanumeric = [](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    };
    const auto is_allowed = [&](char c) { return is_alphanumeric(c) || contains("-_.", {&c, 1}); };
    if (name.empty() || !is_alphanumeric(name.front()) || !std::ranges::all_of(name, is_allowed)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` cannot name a target", name))
            .with_note("a name starts with a letter or digit, and may also have `-`, `_` and `.`");
    }
}

}  // namespace khub
