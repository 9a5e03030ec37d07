#include "format/metadata.hpp"

#include "base/encoding.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "format/fields.hpp"

namespace khub {
namespace {

Digest read_digest(const Value& table, std::string_view origin) {
    const std::string algorithm = to_lower(table.at("algorithm").as_string());
    if (algorithm != "sha256" && algorithm != "sha512") {
        throw table.error(
            fmt::format("the digest uses `{}`; khub knows sha256 and sha512", algorithm));
    }
    Digest digest{.algorithm = algorithm == "sha256" ? HashKind::sha256 : HashKind::sha512};
    for (const Value& file : table.at("files").members()) {
        require_safe_relative_path(file.key(), origin);
        if (!from_base64(file.as_string())) {
            throw file.error(fmt::format("the digest of `{}` is not base64", file.key()));
        }
        digest.files.emplace(file.key(), file.as_string());
    }
    return digest;
}

Value write_digest(const Digest& digest) {
    Value files = Value::object();
    for (const auto& [path, hash] : digest.files) {
        files.append(path, hash);
    }
    return Value::object({{"algorithm", digest.algorithm == HashKind::sha256 ? "sha256" : "sha512"},
                          {"files", files}});
}

BuildNeeds read_needs(const Value& document, const std::optional<std::string>& backend) {
    require_at_most(max_build_needs, document, {"python-depends", "kernel-depends"});
    BuildNeeds needs{.python_depends = document.strings_or_empty("python-depends")};
    if (const Value* table = document.find("backend");
        table != nullptr && table->find("archs") != nullptr) {
        require_at_most(max_build_needs, *table, {"archs"});
        needs.archs = table->at("archs").as_strings();
    }
    if (const Value* by_backend = document.find("python-depends-backends");
        by_backend != nullptr && backend) {
        require_at_most(max_build_needs - needs.python_depends.size(), *by_backend, {*backend});
        for (const std::string& name : by_backend->strings_or_empty(*backend)) {
            add_unique(needs.python_depends, name);
        }
    }
    for (const Value& entry : document.items_or_empty("kernel-depends")) {
        needs.kernel_depends.push_back(read_kernel_dependency(entry));
    }
    if (const Value* ours = document.find("khub")) {
        require_first_format(*ours, "this build");
        if (const Value* predicate = ours->find("requires")) {
            needs.predicate = *predicate;
        }
        require_at_most(max_build_needs, *ours, {"floors", "without-machine-code"});
        needs.without_machine_code = ours->strings_or_empty("without-machine-code");
        needs.floors = floors_in(*ours);
    }
    return needs;
}

/// Sets a member, or removes it if the value is null or an empty table.
void set_or_erase(Value& table, std::string_view key, Value value) {
    if (value.is_null() || (value.is_object() && value.members().empty())) {
        table.erase(key);
    } else {
        table.set(key, std::move(value));
    }
}

Value table_in(const Value& document, std::string_view key) {
    const Value* table = document.find(key);
    return table != nullptr ? *table : Value::object();
}

}  // namespace

Metadata Metadata::parse(std::string_view text, std::string_view origin) {
    if (text.size() > max_metadata_bytes) {
        throw Error(Errc::invalid_input,
                    fmt::format("{} is larger than {}", origin, format_size(max_metadata_bytes)));
    }
    Metadata metadata{.document = parse_json(text, origin)};
    const Value& document = metadata.document;
    metadata.name = document.optional_string("name");
    metadata.id = document.optional_string("id");
    metadata.license = document.optional_string("license");
    // Loaders use the name and the id in file names.
    for (const auto& word : {metadata.name, metadata.id}) {
        if (word && (!is_safe_relative_path(*word) || contains(*word, "/"))) {
            throw document.error(
                fmt::format("refusing `{}` as a name or id: it is not a plain file name", *word));
        }
    }
    if (const Value* version = document.find("version")) {
        metadata.version = read_major(*version);
    }
    if (const Value* backend = document.find("backend")) {
        metadata.backend = backend->optional_string("type");
    }
    const std::string layout = document.optional_string("build-layout").value_or("files");
    if (layout != "files" && layout != "zip") {
        throw document.error(fmt::format("unknown `build-layout` `{}`", layout))
            .with_hint("a newer khub may know it");
    }
    metadata.zipped = layout == "zip";
    metadata.needs = read_needs(document, metadata.backend);
    if (const Value* digest = document.find("digest")) {
        metadata.digest = read_digest(*digest, origin);
    }
    return metadata;
}

std::string Metadata::to_text() const {
    Value result = document;
    set_or_erase(result, "name", name);
    set_or_erase(result, "id", id);
    set_or_erase(result, "version", version);
    set_or_erase(result, "license", license);
    if (zipped || result.find("build-layout") != nullptr) {
        result.set("build-layout", zipped ? "zip" : "files");
    }
    result.set("python-depends", needs.python_depends);

    Value dependencies = Value::array();
    for (const Requirement& dependency : needs.kernel_depends) {
        dependencies.push_back(write_kernel_dependency(dependency));
    }
    result.set("kernel-depends", dependencies);

    Value backend_table = table_in(document, "backend");
    set_or_erase(backend_table, "type", backend);
    set_or_erase(backend_table, "archs", needs.archs);
    // `kernels` requires this table, even for a build that suits every backend.
    result.set("backend", backend_table);

    Value ours = table_in(document, "khub");
    set_or_erase(ours, "requires", needs.predicate);
    set_or_erase(ours, "floors", write_floors(needs.floors));
    set_or_erase(ours, "without-machine-code",
                 needs.without_machine_code.empty() ? Value() : Value(needs.without_machine_code));
    set_or_erase(result, "khub", ours);

    set_or_erase(result, "digest", digest ? write_digest(*digest) : Value());
    return to_pretty_json(result) + "\n";
}

Requirement read_kernel_dependency(const Value& entry) {
    Requirement dependency{.repo = parse_at(entry.at("repo-id"), RepoId::parse)};
    const Value* version = entry.find("version");
    const Value* revision = entry.find("revision");
    if ((version == nullptr) == (revision == nullptr)) {
        throw entry.error(
            fmt::format("the dependency on `{}` needs exactly one of `version` and `revision`",
                        dependency.repo.to_string()));
    }
    if (version != nullptr) {
        dependency.versions = VersionRange::exactly(read_major(*version));
    } else {
        parse_at(*revision, require_valid_revision);
        dependency.revision = revision->as_string();
    }
    return dependency;
}

Value write_kernel_dependency(const Requirement& dependency) {
    Value entry = Value::object({{"repo-id", dependency.repo.to_string()}});
    set_or_erase(entry, "version", dependency.versions.exact());
    set_or_erase(entry, "revision", dependency.revision);
    return entry;
}

bool is_bytecode(std::string_view path) {
    return path.ends_with(".pyc") || path.starts_with("__pycache__/") ||
           contains(path, "/__pycache__/");
}

bool is_covered_by_digest(std::string_view path) {
    return path != metadata_file && path != signature_file && !is_bytecode(path);
}

std::map<std::string, std::string> operations_in(const Metadata& metadata) {
    std::map<std::string, std::string> operations;
    if (const Value* own = metadata.document.find("khub")) {
        for (const Value& operation : own->members_or_empty("operations")) {
            operations.emplace(operation.key(), operation.as_string());
        }
    }
    return operations;
}

}  // namespace khub
