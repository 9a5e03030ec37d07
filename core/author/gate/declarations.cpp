#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "author/build/kernel_source.hpp"
#include "author/gate/build_check.hpp"
#include "format/python_source.hpp"
#include "trust/digest.hpp"

namespace khub {
namespace {

void check_metadata(const BuildCheck& check, const Metadata& metadata) {
    if (metadata.digest) {
        for (std::string& violation : digest_violations(*metadata.digest, check.build.folder)) {
            check.error("digest", "the digest does not match: " + violation);
        }
    }
    const std::string& backend = check.build.name.backend;
    if (!backend.empty() && metadata.backend && *metadata.backend != backend) {
        check.error("backend", fmt::format("its name says the backend `{}`, but {} says `{}`",
                                           backend, metadata_file, *metadata.backend));
    }
    if (check.source == nullptr) {
        return;
    }
    const Manifest& manifest = check.source->manifest;
    if (metadata.name && python_name(*metadata.name) != python_name(manifest.name)) {
        check.error("name", fmt::format("{} has the name `{}`, but {} has `{}`", metadata_file,
                                        *metadata.name, manifest_file, manifest.name));
    }
    if (metadata.version && manifest.version && metadata.version != manifest.version) {
        check.error("version",
                    fmt::format("{} has version {}, but {} has version {}", metadata_file,
                                *metadata.version, manifest_file, *manifest.version));
    }
}

void check_bounds(const BuildCheck& check, std::string_view subject,
                  const std::optional<Version>& version, VersionBounds bounds) {
    // A variant's name has no patch level, so `torch29` may have been built with 2.9.1.
    if (bounds.min) {
        bounds.min = bounds.min->major_minor();
    }
    if (version && !bounds.allows(*version)) {
        check.error("bounds", fmt::format("it is built for {} {}, but {} allows {}", subject,
                                          version->to_string(), manifest_file, bounds.to_string()));
    }
}

void check_name(const BuildCheck& check, const Manifest& manifest) {
    const VariantName& name = check.build.name;
    if (!name.backend.empty() && !contains(manifest.backends, name.backend)) {
        check.error("backend",
                    fmt::format("the backend `{}` is not among those of {} ({})", name.backend,
                                manifest_file, join(manifest.backends, ", ")));
    }
    check_bounds(check, name.backend, name.toolkit, manifest.backend_table(name.backend).toolkit);
    if (name.framework == Framework::torch &&
        manifest.framework.kind == FrameworkTable::Kind::torch) {
        check_bounds(check, "Torch", name.framework_version, manifest.framework.versions);
    }
    const auto stable_abi = manifest.framework.stable_abi_of(name.backend);
    if (name.framework == Framework::torch_stable_abi && stable_abi &&
        stable_abi->major_minor() != name.framework_version) {
        check.error("bounds", fmt::format("it is named for Torch's stable ABI {}, but {} says {}",
                                          name.framework_version->to_string(), manifest_file,
                                          stable_abi->to_string()));
    }
}

}  // namespace

void check_declarations(BuildCheck& check) {
    if (check.build.metadata) {
        check_metadata(check, *check.build.metadata);
    }
    if (check.source != nullptr) {
        check_name(check, check.source->manifest);
    }
}

namespace {

/// If Torch infers a schema, or the compiler splits the string up, the operation's name is still a
/// literal in the library. The linker may store it as the tail of a longer literal.
bool has_literal(const Inspection& inspection, const std::string& name) {
    const std::string literal = name + '\0';
    for (const InspectedLibrary& inspected : inspection.libraries) {
        for (const std::string_view constants : inspected.library.constants) {
            if (contains(constants, literal)) {
                return true;
            }
        }
    }
    return false;
}

/// The linker merges a literal into a longer literal that ends with it, so a library with the
/// schemas of both `silu` and `mul_and_silu` may show only the second.
bool ends_a_found_schema(const FoundOperations& found, const std::string& name,
                         const std::string& schema) {
    return std::ranges::any_of(found, [&](const auto& operation) {
        const std::string& longer = operation.first;
        const Strings& schemas = operation.second;
        return longer.ends_with(name) && std::ranges::any_of(schemas, [&](const std::string& real) {
                   return normalize_schema(real.substr(longer.size() - name.size())) ==
                          normalize_schema(schema);
               });
    });
}

/// The words and strings of all Python files, outside comments.
std::set<std::string, std::less<>> python_words(const LocalBuild& build) {
    std::set<std::string, std::less<>> words;
    for (const std::string& path : build.files) {
        if (!path.ends_with(".py")) {
            continue;
        }
        const MappedFile source(build.folder / path);
        for (const PythonStatement& statement :
             split_python_statements(source.bytes().substr(0, max_python_source_bytes))) {
            for (const PythonToken& token : statement.tokens) {
                words.emplace(token.text);
            }
        }
    }
    return words;
}

bool may_be_defined_in_python(const BuildCheck& check, const std::string& name) {
    if (check.build.metadata && check.build.metadata->zipped && !check.build.name.is_compiled()) {
        return true;
    }
    const auto words = python_words(check.build);
    return words.contains(name) &&
           (!check.build.name.is_compiled() || words.contains("custom_op") ||
            words.contains("triton_op") || words.contains("define"));
}

void check_operation(BuildCheck& check, const FoundOperations& found, const std::string& name,
                     const std::string& schema) {
    const VariantName& variant = check.build.name;
    if (const auto parsed = Schema::try_parse(schema); !parsed || parsed->name != name) {
        check.error("operations", fmt::format("`{}` is not a Torch schema of `{}`", schema, name));
        return;
    }
    if (const auto operation = found.find(name); operation != found.end()) {
        const Strings& schemas = operation->second;
        if (!schemas.empty() && std::ranges::none_of(schemas, [&](const std::string& real) {
                return normalize_schema(real) == normalize_schema(schema);
            })) {
            check.error("operations", fmt::format("it declares `{}`, but its library has `{}`",
                                                  schema, schemas.front()));
        }
        return;
    }
    const bool is_there =
        variant.framework == Framework::tvm_ffi
            ? found.contains(name + "_" + variant.backend)
            : has_literal(check.inspection, name) || ends_a_found_schema(found, name, schema);
    if (is_there || check.has_unread_library || may_be_defined_in_python(check, name)) {
        return;
    }
    Strings names;
    for (const auto& [real, schemas] : found) {
        names.push_back(real);
    }
    check.error("operations",
                fmt::format("it declares the operation `{}`, but does not have it{}", name,
                            names.empty() ? "" : "; it has " + list_some(names)));
}

}  // namespace

std::map<std::string, std::string> declared_operations(const LocalBuild& build,
                                                       const KernelSource* source) {
    std::map<std::string, std::string> operations;
    if (build.metadata) {
        operations = operations_in(*build.metadata);
    }
    if (source != nullptr) {
        operations.insert(source->package.operations.begin(), source->package.operations.end());
    }
    return operations;
}

void check_operations(BuildCheck& check) {
    const auto declared = declared_operations(check.build, check.source);
    if (declared.empty()) {
        return;
    }
    const FoundOperations found = check.inspection.operations();
    for (const auto& [name, schema] : declared) {
        check_operation(check, found, name, schema);
    }
    if (check.source == nullptr) {
        return;
    }
    for (const auto& [name, schema] : check.source->package.operations) {
        if (normalize_schema(schema) != normalize_schema(declared.at(name))) {
            check.error("operations", fmt::format("{} declares `{}`, but khub.toml declares `{}`",
                                                  metadata_file, declared.at(name), schema));
        }
    }
}

}  // namespace khub
