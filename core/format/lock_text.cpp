// The text of `khub.lock`. A build takes one line, so that a review shows which builds changed.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/toml.hpp"
#include "base/value.hpp"
#include "format/fields.hpp"
#include "format/lock.hpp"

namespace khub {
namespace {

constexpr std::string_view builds_header = "[kernel.builds]";
constexpr std::string_view repair_hint =
    "restore the file from version control, or delete it and run `khub lock`";

/// A copy whose tables have sorted keys, however the user ordered them.
Value sorted(const Value& value) {
    if (value.is_array()) {
        Value items = Value::array();
        for (const Value& item : value.items()) {
            items.push_back(sorted(item));
        }
        return items;
    }
    if (!value.is_object()) {
        return value;
    }
    std::map<std::string, Value> members;
    for (const Value& member : value.members()) {
        members.emplace(member.key(), sorted(member));
    }
    Value table = Value::object();
    for (auto& [key, member] : members) {
        table.append(key, std::move(member));
    }
    return table;
}

Value write_build(const Build& build) {
    Value line = Value::object({{"hash", build.files_hash}});
    if (!build.metadata_sha256.empty()) {
        line.set("metadata", build.metadata_sha256);
    }
    line.set("size", build.size);
    const BuildNeeds& needs = build.needs;
    if (needs.archs) {
        line.set("archs", *needs.archs);
    }
    if (!needs.without_machine_code.empty()) {
        line.set("without-machine-code", needs.without_machine_code);
    }
    if (!needs.predicate.is_null()) {
        // The predicate is stored as JSON text, because it may contain `null`, which TOML lacks.
        line.set("requires", to_json(sorted(needs.predicate)));
    }
    if (!needs.floors.empty()) {
        line.set("floors", write_floors(needs.floors));
    }
    if (!needs.python_depends.empty()) {
        line.set("python", needs.python_depends);
    }
    if (!needs.kernel_depends.empty()) {
        Strings specs;
        for (const Requirement& dependency : needs.kernel_depends) {
            specs.push_back(dependency.to_string());
        }
        line.set("kernels", specs);
    }
    if (!build.signer.empty()) {
        line.set("signer", build.signer);
    }
    return line;
}

std::string assignment(std::string_view key, const Value& value) {
    return fmt::format("{} = {}\n", toml_key(key), to_inline_toml(value));
}

/// The lines in the order of their keys, under a header, or nothing if there are none.
std::string section(std::string_view header, const std::map<std::string, Value>& lines) {
    std::string text = lines.empty() ? "" : fmt::format("\n{}\n", header);
    for (const auto& [key, value] : lines) {
        text += assignment(key, value);
    }
    return text;
}

std::string write_kernel(const LockedKernel& kernel) {
    const Release& release = kernel.release;
    std::string text = "\n[[kernel]]\n" + assignment("repo", release.repo.to_string());
    text += release.version ? assignment("version", *release.version) : "";
    if (!release.version || release.revision != branch_of_version(*release.version)) {
        text += assignment("revision", release.revision);
    }
    text += assignment("commit", release.commit);
    if (!kernel.redirected_from.empty()) {
        Strings specs = kernel.redirected_from;
        std::sort(specs.begin(), specs.end());
        text += assignment("redirected-from", specs);
    }
    std::map<std::string, Value> builds;
    for (const Build& build : release.builds) {
        builds.emplace(build.variant, write_build(build));
    }
    return text + section(builds_header, builds);
}

Requirement parse_requirement(const std::string& text) {
    Spec spec = Spec::parse(text);
    return {RepoId::parse(spec.name), std::move(spec.versions), std::move(spec.revision)};
}

Build read_build(const Value& line) {
    line.refuse_unknown_keys({"hash", "metadata", "size", "archs", "without-machine-code",
                              "requires", "floors", "python", "kernels", "signer"});
    require_at_most(max_build_needs, line,
                    {"archs", "without-machine-code", "floors", "python", "kernels"});
    Build build;
    build.variant = line.key();
    if (!is_safe_relative_path(build.variant) || contains(build.variant, "/")) {
        throw line.key_error(fmt::format("`{}` cannot name a build", build.variant));
    }
    build.files_hash = read_files_hash(line.at("hash"));
    if (const Value* metadata = line.find("metadata")) {
        build.metadata_sha256 = read_hex(*metadata, 64);
    }
    build.size = line.at("size").as_size();
    build.signer = line.optional_string("signer").value_or("");
    if (const Value* archs = line.find("archs")) {
        build.needs.archs = archs->as_strings();
    }
    if (const Value* predicate = line.find("requires")) {
        build.needs.predicate = parse_at(
            *predicate, [](const std::string& text) { return parse_json(text, "requires"); });
    }
    build.needs.without_machine_code = line.strings_or_empty("without-machine-code");
    build.needs.floors = floors_in(line);
    build.needs.python_depends = line.strings_or_empty("python");
    for (const Value& dependency : line.items_or_empty("kernels")) {
        build.needs.kernel_depends.push_back(parse_at(dependency, parse_requirement));
    }
    return build;
}

LockedKernel read_kernel(const Value& table) {
    table.refuse_unknown_keys(
        {"repo", "version", "revision", "commit", "redirected-from", "builds"});
    LockedKernel kernel;
    Release& release = kernel.release;
    release.repo = parse_at(table.at("repo"), RepoId::parse);
    if (const Value* version = table.find("version")) {
        release.revision = fmt::format("v{}", version->as_size());
        release.version = version_of_branch(release.revision);
        if (!release.version) {
            throw version->error("the version is too large");
        }
    }
    if (!release.version || table.find("revision") != nullptr) {
        parse_at(table.at("revision"), require_valid_revision);
        release.revision = table.at("revision").as_string();
    }
    release.commit = read_commit(table.at("commit"));
    kernel.redirected_from = table.strings_or_empty("redirected-from");
    for (const Value& line : table.members_or_empty("builds")) {
        release.builds.push_back(read_build(line));
    }
    std::sort(release.builds.begin(), release.builds.end(),
              [](const Build& left, const Build& right) { return left.variant < right.variant; });
    return kernel;
}

void require_known_version(const Value& document, std::string_view origin) {
    const std::int64_t version = document.at("version").as_integer();
    if (version > lock_format_version) {
        throw newer_format_error(Errc::invalid_input, origin, version, lock_format_version);
    }
    if (version < 1) {
        throw document.at("version").error("there is no such version of the lock format");
    }
}

Lock read_lock(const Value& document) {
    document.refuse_unknown_keys({"version", "targets", "dependencies", "kernel"});
    require_at_most(max_project_targets, document, {"targets"});
    require_at_most(max_locked_kernels, document, {"dependencies", "kernel"});
    Lock lock;
    for (const Value& target : document.members_or_empty("targets")) {
        lock.targets.push_back({target.key(), target});
    }
    std::set<std::string> labels;
    for (const Value& table : document.items_or_empty("kernel")) {
        lock.kernels.push_back(read_kernel(table));
        std::string label = lock.kernels.back().release.to_string();
        if (labels.contains(label)) {
            throw table.error(fmt::format("`{}` is locked twice", label));
        }
        labels.insert(std::move(label));
    }
    for (const Value& entry : document.members_or_empty("dependencies")) {
        entry.refuse_unknown_keys({"version", "revision", "targets", "when", "backend", "kernel"});
        const Value& kernel = entry.at("kernel");
        if (!labels.contains(kernel.as_string())) {
            throw kernel.error(fmt::format("no `[[kernel]]` pins `{}`", kernel.as_string()));
        }
        lock.requests.push_back({read_request(entry.key(), entry), kernel.as_string()});
    }
    return lock;
}

void require_closed(const Lock& lock, std::string_view origin) {
    std::size_t redirected = 0;
    for (const LockedKernel& kernel : lock.kernels) {
        redirected += kernel.redirected_from.size();
    }
    const auto too_many = [origin] {
        return too_many_dependencies_error().with_code(Errc::invalid_input).with_context(origin);
    };
    const LockIndex index(lock);
    DependencyGraph graph;
    std::size_t declared = 0;
    for (const LockedKernel& kernel : lock.kernels) {
        std::vector<std::size_t>& depends = graph.emplace_back();
        std::set<std::string> seen;
        for (const Build& build : kernel.release.builds) {
            for (const Requirement& dependency : build.needs.kernel_depends) {
                if (!seen.insert(dependency.to_string()).second) {
                    continue;
                }
                if (std::max(++declared, redirected) > max_dependencies) {
                    throw too_many();
                }
                const LockedKernel* answer = index.kernel_for(dependency);
                if (answer == nullptr) {
                    throw Error(
                        Errc::invalid_input,
                        fmt::format("{}: no `[[kernel]]` pins `{}`, which `{}` needs", origin,
                                    dependency.to_string(), kernel.release.to_string()));
                }
                depends.push_back(static_cast<std::size_t>(answer - lock.kernels.data()));
            }
        }
    }
    if (has_too_many_dependencies(graph)) {
        throw too_many();
    }
}

}  // namespace

Lock Lock::parse(std::string_view text, std::string_view origin) {
    refuse_conflict_markers(text, origin,
                            "take either side of the file whole, then run `khub lock`");
    try {
        const Value document = parse_toml(text, origin);
        require_known_version(document, origin);
        Lock lock = read_lock(document);
        require_closed(lock, origin);
        return lock;
    } catch (const Error& error) {
        throw error.hint().empty() ? error.with_hint(std::string(repair_hint)) : error;
    }
}

std::string Lock::to_text() const {
    std::string text = "# Written by khub. Change it with `khub lock` and `khub update`.\n" +
                       assignment("version", lock_format_version);
    std::map<std::string, Value> lines;
    for (const ProjectTarget& target : targets) {
        lines.emplace(to_lower(target.name), sorted(target.spec));
    }
    text += section("[targets]", lines);

    lines.clear();
    for (const LockedRequest& locked : requests) {
        Request request = locked.request;
        request.when = sorted(request.when);
        lines.emplace(to_lower(request.name), write_request(request).set("kernel", locked.kernel));
    }
    text += section("[dependencies]", lines);

    std::map<std::string, const LockedKernel*> in_order;
    for (const LockedKernel& kernel : kernels) {
        in_order.emplace(kernel.release.to_string(), &kernel);
    }
    for (const auto& [label, kernel] : in_order) {
        text += write_kernel(*kernel);
    }
    return text;
}

}  // namespace khub
