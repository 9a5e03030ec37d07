#include "format/manifest.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/parse_at.hpp"
#include "base/toml.hpp"
#include "format/fields.hpp"
#include "format/schema.hpp"

namespace khub {

bool is_valid_kernel_name(std::string_view name) {
    return name.size() >= 2 && name.front() >= 'a' && name.back() != '-' &&
           name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == name.npos;
}

bool VersionBounds::allows(const Version& version) const {
    return (!min || version >= *min) && (!max || version <= *max);
}

std::string VersionBounds::to_string() const {
    if (min && max) {
        return fmt::format("{} to {}", min->to_string(), max->to_string());
    }
    if (max) {
        return "up to " + max->to_string();
    }
    return min ? min->to_string() + " or newer" : "any version";
}

std::string_view FrameworkTable::table_name() const {
    switch (kind) {
        case Kind::torch:
            return "torch";
        case Kind::tvm_ffi:
            return "tvm-ffi";
        case Kind::torch_noarch:
            return "torch-noarch";
        case Kind::mlx_noarch:
            break;
    }
    return "mlx-noarch";
}

std::string_view FrameworkTable::python_folder() const {
    if (kind == Kind::mlx_noarch) {
        return "mlx-ext";
    }
    return kind == Kind::tvm_ffi ? "tvm-ffi-ext" : "torch-ext";
}

std::optional<Version> FrameworkTable::stable_abi_of(const std::string& backend) const {
    const auto found = stable_abi.find(stable_abi.contains(backend) ? backend : "");
    return found == stable_abi.end() ? std::nullopt : std::optional(found->second);
}

BackendTable Manifest::backend_table(const std::string& backend) const {
    const auto found = backend_tables.find(backend);
    return found == backend_tables.end() ? BackendTable{} : found->second;
}

PackageTable PackageTable::parse(std::string_view text, std::string_view origin) {
    const Value document = parse_toml(text, origin);
    require_first_format(document, "this project file");
    PackageTable package;
    const Value* table = document.find("package");
    if (table == nullptr) {
        return package;
    }
    table->refuse_unknown_keys({"requires", "operations"});
    if (const Value* predicate = table->find("requires")) {
        if (!predicate->is_object()) {
            throw predicate->error("`requires` must be a predicate: { type = ..., value = ... }");
        }
        package.predicate = *predicate;
    }
    for (const Value& operation : table->members_or_empty("operations")) {
        if (const Schema schema = parse_at(operation, Schema::parse);
            schema.name != operation.key()) {
            throw operation.error(
                fmt::format("the schema of `{}` is that of `{}`", operation.key(), schema.name));
        }
        package.operations[operation.key()] = operation.as_string();
    }
    return package;
}

Metadata metadata_from_manifest(const Manifest& manifest, const PackageTable& package,
                                const std::string& backend) {
    Metadata metadata;
    metadata.name = replace_all(manifest.name, "_", "-");
    metadata.version = manifest.major_version();
    metadata.license = manifest.license;
    if (!backend.empty()) {
        metadata.backend = backend;
    }
    if (manifest.upstream) {
        metadata.document.set("upstream", *manifest.upstream);
    }
    if (manifest.source) {
        metadata.document.set("source", *manifest.source);
    }

    BuildNeeds& needs = metadata.needs;
    const BackendTable own = manifest.backend_table(backend);
    needs.python_depends = manifest.python_depends;
    for (const std::string& name : own.python_depends) {
        add_unique(needs.python_depends, name);
    }
    needs.kernel_depends = manifest.kernel_depends;
    for (const Requirement& dependency : own.kernel_depends) {
        if (std::ranges::count(needs.kernel_depends, dependency) == 0) {
            needs.kernel_depends.push_back(dependency);
        }
    }
    if (manifest.framework.archs.contains(backend)) {
        needs.archs = manifest.framework.archs.at(backend);
    }
    needs.predicate = package.predicate;

    if (!package.operations.empty()) {
        Value operations = Value::object();
        for (const auto& [name, schema] : package.operations) {
            operations.append(name, schema);
        }
        metadata.document.set("khub", Value::object({{"operations", operations}}));
    }
    return metadata;
}

}  // namespace khub
