#include "format/manifest_fields.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "format/manifest_schema.hpp"

namespace khub::manifest_fields {
namespace {

using namespace manifest_schema;

class KernelReader {
public:
    KernelReader(const Value& document, Manifest& manifest, Strings& warnings)
        : document_(document), manifest_(manifest), warnings_(warnings) {}

    void read() {
        for (const Value& table : document_.members_or_empty("kernel")) {
            read_kernel(table);
        }
    }

private:
    [[nodiscard]] int edition() const { return manifest_.edition; }

    void warn(const Value& value, std::string_view message) {
        warnings_.push_back(value.error(message).message());
    }

    /// Reads the keys that every C++ kernel table has, in every edition.
    KernelTable read_sources(const Value& table) {
        KernelTable kernel;
        kernel.name = table.key();
        const Strings known = known_dependencies();
        for (const Value& dependency : table.at("depends").items()) {
            const std::string& name = kernel.depends.emplace_back(dependency.as_string());
            if (!contains(known, name)) {
                const std::string guess = did_you_mean(name, known);
                warn(dependency, fmt::format("unknown dependency `{}`{}{}", name,
                                             guess.empty() ? "" : "; ", guess));
            }
        }
        kernel.src = read_paths(table.at("src").items());
        kernel.include = read_paths(table.items_or_empty("include"));
        return kernel;
    }

    void read_kernel(const Value& table) {
        if (edition() == 1) {
            read_first_edition_kernel(table);
            return;
        }
        const std::string_view selector = edition() >= 6 ? "language" : "backend";
        const std::string_view prefix = edition() >= 6 ? "cpp-" : "";
        Strings choices;
        Strings any_keys = {std::string(selector), "depends", "src", "include", "cxx-flags"};
        Strings keys = any_keys;
        for (const KernelSpelling& spelling : kernel_spellings()) {
            choices.push_back(fmt::format("{}{}", prefix, spelling.backend));
            add_own_keys(any_keys, spelling);
        }
        if (table.find(selector) == nullptr) {
            table.refuse_unknown_keys(any_keys);
        }
        if (edition() >= 6) {
            for (const RustLanguage& language : rust_languages()) {
                if (table.at(selector).as_string() == language.name) {
                    read_rust_kernel(table, language);
                    return;
                }
                choices.emplace_back(language.name);
            }
        }
        const auto backend = one_of(table.at(selector), selector, choices).substr(prefix.size());
        const KernelSpelling& spelling = *find_kernel_spelling(backend);
        add_own_keys(keys, spelling);
        for (const Value& member : table.members()) {
            if (contains(any_keys, member.key()) && !contains(keys, member.key())) {
                throw member.key_error(
                    fmt::format("`{}` is not a key of a {} kernel", member.key(), backend));
            }
        }
        table.refuse_unknown_keys(keys);

        KernelTable kernel = read_sources(table);
        kernel.backend = backend;
        kernel.cxx_flags = table.strings_or_empty("cxx-flags");
        kernel.device_flags = table.strings_or_empty(spelling.device_flags);
        kernel.archs = optional_strings(table, spelling.archs);
        kernel.toolkit_minver = optional_version(table, spelling.toolkit_minver);
        manifest_.kernels.push_back(std::move(kernel));
    }

    static void add_own_keys(Strings& keys, const KernelSpelling& spelling) {
        for (const auto key : {spelling.archs, spelling.device_flags, spelling.toolkit_minver}) {
            if (!key.empty()) {
                keys.emplace_back(key);
            }
        }
    }

    void read_rust_kernel(const Value& table, const RustLanguage& language) {
        Strings keys = {"language", "src", "cargo-manifest"};
        if (!language.own_key.empty()) {
            keys.emplace_back(language.own_key);
        }
        table.refuse_unknown_keys(keys);
        if (manifest_.framework.kind != FrameworkTable::Kind::tvm_ffi) {
            throw table.at("language").error("a Rust kernel needs the framework `[tvm-ffi]`");
        }
        KernelTable& kernel = manifest_.kernels.emplace_back();
        kernel.name = table.key();
        kernel.backend = language.backend;
        kernel.language = language.name;
        kernel.src = read_paths(table.at("src").items());
        kernel.cargo_manifest = read_path(table.at("cargo-manifest"));
        kernel.archs = optional_strings(table, "cuda-capabilities");
        if (language.own_key == "tileiras-minver") {
            kernel.tileiras_minver = optional_version(table, table.at(language.own_key).key());
        }
    }

    void read_first_edition_kernel(const Value& table) {
        table.refuse_unknown_keys(
            {"language", "depends", "src", "include", "cuda-capabilities", "rocm-archs"});
        const Value* stated = table.find("language");
        const std::string language =
            stated == nullptr ? "cuda"
                              : one_of(*stated, "language", {"cuda", "cuda-hipify", "metal"});
        const KernelTable common = read_sources(table);
        const auto add = [&](std::string name, const std::string& backend) {
            KernelTable& kernel = manifest_.kernels.emplace_back(common);
            kernel.name = std::move(name);
            kernel.backend = backend;
            kernel.archs = optional_strings(table, find_kernel_spelling(backend)->archs);
        };
        add(table.key(), language == "metal" ? "metal" : "cuda");
        if (language == "cuda-hipify") {
            const std::string twin = table.key() + "_rocm";
            if (const Value* taken = document_.at("kernel").find(twin)) {
                throw taken->key_error(fmt::format(
                    "the name `{}` is taken by the ROCm half of `{}`", twin, table.key()));
            }
            add(twin, "rocm");
        } else if (const Value* archs = table.find("rocm-archs")) {
            warn(*archs, "`rocm-archs` has no effect without `language = \"cuda-hipify\"`");
        }
    }

    const Value& document_;
    Manifest& manifest_;
    Strings& warnings_;
};

}  // namespace

const std::string& one_of(const Value& value, std::string_view noun, const Strings& allowed) {
    const std::string& word = value.as_string();
    if (!contains(allowed, word)) {
        throw value.error(fmt::format("unknown {} `{}`", noun, word))
            .with_note("expected one of " + join(allowed, ", "))
            .with_hint(did_you_mean(word, allowed));
    }
    return word;
}

std::optional<Version> optional_version(const Value& table, std::string_view key) {
    const Value* value = table.find(key);
    if (value == nullptr) {
        return std::nullopt;
    }
    const auto version = value->is_string() ? Version::try_parse(value->as_string()) : std::nullopt;
    if (!version) {
        throw value->error(fmt::format("`{}` must be a version in quotes, such as \"12.8\"", key));
    }
    return version;
}

std::optional<Strings> optional_strings(const Value& table, std::string_view key) {
    const Value* value = table.find(key);
    return value == nullptr ? std::nullopt : std::optional(value->as_strings());
}

const std::string& read_path(const Value& value) {
    const std::string& path = value.as_string();
    const auto is_allowed = [](const std::string& part) {
        return part.empty() || part == "." || is_safe_relative_path(part);
    };
    if (path.empty() || path.front() == '/' || !std::ranges::all_of(split(path, '/'), is_allowed)) {
        throw value.error(fmt::format("`{}` is not a path inside the kernel's folder", path))
            .with_note("paths are relative, use `/`, and have no `..`");
    }
    return path;
}

Strings read_paths(const std::vector<Value>& items) {
    Strings paths;
    for (const Value& item : items) {
        paths.push_back(read_path(item));
    }
    return paths;
}

void read_kernel_tables(const Value& document, Manifest& manifest, Strings& warnings) {
    KernelReader(document, manifest, warnings).read();
}

}  // namespace khub::manifest_fields
