#include "format/manifest.hpp"

#include <algorithm>

#include "base/toml.hpp"
#include "format/fields.hpp"
#include "format/manifest_schema.hpp"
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

namespace {

using namespace manifest_schema;

/// Sets a member, unless the value is null or an empty table.
void put(Value& table, std::string_view key, Value value) {
    if (!value.is_null() && !(value.is_object() && value.members().empty())) {
        table.set(key, std::move(value));
    }
}

Value unless_empty(const Strings& items) {
    return items.empty() ? Value() : Value(items);
}

/// kernel-builder requires exactly two numbers, so `12` is written as `12.0`.
Value version_value(const std::optional<Version>& version) {
    if (!version) {
        return {};
    }
    return (*version == version->major_minor() ? version->major_minor() : *version).to_string();
}

void put_bounds(Value& table, const VersionBounds& bounds) {
    put(table, "minver", version_value(bounds.min));
    put(table, "maxver", version_value(bounds.max));
}

void put_depends(Value& table, const Strings& python, const std::vector<Requirement>& kernels) {
    put(table, "python-depends", unless_empty(python));
    if (!kernels.empty()) {
        Value entries = Value::array();
        for (const Requirement& dependency : kernels) {
            entries.push_back(write_kernel_dependency(dependency));
        }
        table.set("kernel-depends", entries);
    }
}

class Writer {
public:
    explicit Writer(const Manifest& manifest) : manifest_(manifest), edition_(manifest.edition) {}

    Value write() {
        Value document = Value::object({{"general", general()}});
        const Value table = framework();
        // In edition 3, a manifest with no framework table means `[torch-noarch]`.
        if (edition_ > 3 || manifest_.framework.kind != FrameworkTable::Kind::torch_noarch ||
            !table.members().empty()) {
            document.set(manifest_.framework.table_name(), table);
        }
        Value kernels = Value::object();
        for (const KernelTable& table_of_kernel : manifest_.kernels) {
            kernels.append(table_of_kernel.name, kernel(table_of_kernel));
        }
        put(document, "kernel", kernels);
        check_keys(document, top_keys(), "");
        if (!obstacles_.empty()) {
            throw Error(Errc::invalid_input,
                        fmt::format("edition {} cannot say all that this manifest says", edition_))
                .with_notes(obstacles_);
        }
        return document;
    }

private:
    void needs(int edition, std::string_view what) {
        if (edition_ < edition) {
            obstacles_.push_back(fmt::format("{} needs edition {}", what, edition));
        }
    }

    void check_keys(const Value& table, Keys keys, std::string_view prefix) {
        for (const Value& member : table.members()) {
            const std::string name = fmt::format("`{}{}`", prefix, member.key());
            if (const Key* key = find_key(keys, member.key())) {
                needs(key->first_edition, name);
            } else {
                obstacles_.push_back("no edition from 3 on has " + name);
            }
        }
    }

    Value general() {
        Value table = Value::object({{"name", manifest_.name}});
        put(table, "version", edition_ >= 4 ? manifest_.major_version() : manifest_.version);
        put(table, "edition", edition_ >= 5 ? Value(edition_) : Value());
        put(table, "license", manifest_.license);
        if (edition_ >= 4 && !manifest_.license) {
            obstacles_.emplace_back("it needs `general.license`");
        }
        put(table, "upstream", manifest_.upstream);
        if (edition_ >= 4 && manifest_.upstream && !is_git_url(*manifest_.upstream)) {
            obstacles_.emplace_back("it needs a git URL in `general.upstream`");
        }
        put(table, "source", manifest_.source);
        table.set("backends", manifest_.backends);
        if (edition_ >= 6 || manifest_.build_layout != "files") {
            put(table, "build-layout", manifest_.build_layout);
        }
        put_depends(table, manifest_.python_depends, manifest_.kernel_depends);

        Value hub = Value::object();
        put(hub, "repo-id", manifest_.repo ? Value(manifest_.repo->to_string()) : Value());
        put(hub, "branch", manifest_.branch);
        put(table, "hub", hub);
        for (const auto& [backend, settings] : manifest_.backend_tables) {
            Value own = Value::object();
            put_bounds(own, settings.toolkit);
            put_depends(own, settings.python_depends, settings.kernel_depends);
            check_keys(own, backend_keys(backend), fmt::format("general.{}.", backend));
            put(table, backend, own);
        }
        check_keys(table, general_keys(), "general.");
        return table;
    }

    Value stable_abi() {
        const FrameworkTable& source = manifest_.framework;
        if (source.stable_abi.empty() || source.stable_abi.contains("")) {
            return version_value(source.stable_abi_of(""));
        }
        Value table = Value::object();
        for (const auto& [backend, version] : source.stable_abi) {
            table.set(backend, version_value(version));
        }
        needs(5, "a `torch.stable-abi` per backend");
        return table;
    }

    Value framework() {
        const FrameworkTable& source = manifest_.framework;
        Value table = Value::object();
        put(table, "src",
            source.kind == FrameworkTable::Kind::tvm_ffi ? source.src : unless_empty(source.src));
        put(table, "include", unless_empty(source.include));
        put(table, "pyext", source.pyext);
        put_bounds(table, source.versions);
        put(table, "cxx-flags", unless_empty(source.cxx_flags));
        put(table, "stable-abi", stable_abi());
        for (const auto& [backend, archs] : source.archs) {
            table.set(replace_all(find_kernel_spelling(backend)->archs, "-", "_"), archs);
        }
        check_keys(table, framework_keys(source.kind), fmt::format("{}.", source.table_name()));
        return table;
    }

    Value kernel(const KernelTable& source) {
        const KernelSpelling& spelling = *find_kernel_spelling(source.backend);
        Value table = Value::object();
        if (!source.language.empty()) {
            needs(6, fmt::format("the Rust kernel `{}`", source.name));
            table.set("language", source.language);
        } else {
            if (edition_ >= 6) {
                table.set("language", "cpp-" + source.backend);
            } else {
                table.set("backend", source.backend);
            }
            Strings depends = source.depends;
            for (std::string& name : depends) {
                // kernel-builder accepts this library only under its new name, `sycl_tla`.
                name = edition_ >= 4 && name == "cutlass_sycl" ? "sycl_tla" : name;
            }
            table.set("depends", depends);
        }
        put(table, "cargo-manifest", source.cargo_manifest);
        put(table, "tileiras-minver", version_value(source.tileiras_minver));
        put(table, spelling.archs, source.archs);
        put(table, spelling.toolkit_minver, version_value(source.toolkit_minver));
        put(table, spelling.device_flags, unless_empty(source.device_flags));
        put(table, "cxx-flags", unless_empty(source.cxx_flags));
        put(table, "include", unless_empty(source.include));
        table.set("src", source.src);
        return table;
    }

    const Manifest& manifest_;
    int edition_;
    Strings obstacles_;
};

}  // namespace

Value Manifest::to_value() const {
    return Writer(*this).write();
}

}  // namespace khub
