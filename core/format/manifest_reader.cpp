#include <fmt/format.h>

#include <algorithm>

#include "base/toml.hpp"
#include "base/value.hpp"
#include "format/fields.hpp"
#include "format/manifest.hpp"
#include "format/manifest_fields.hpp"
#include "format/manifest_schema.hpp"

namespace khub {
namespace {

using namespace manifest_fields;
using namespace manifest_schema;
using TableKind = FrameworkTable::Kind;

constexpr TableKind all_frameworks[] = {TableKind::torch, TableKind::tvm_ffi,
                                        TableKind::torch_noarch, TableKind::mlx_noarch};

bool has_any(const Value* table, std::initializer_list<std::string_view> keys) {
    return table != nullptr && table->is_object() &&
           std::ranges::any_of(keys, [&](auto key) { return table->find(key) != nullptr; });
}

/// Editions before 5 have no `edition` key, so the edition is inferred from the keys present.
/// Unlike trying each edition in turn, this gives a faulty file the errors of the edition that its
/// author meant.
int edition_of(const Value& document) {
    const Value& general = document.at("general");
    if (const Value* stated = general.find("edition")) {
        const auto edition = stated->as_integer();
        if (edition > newest_manifest_edition) {
            throw stated->error(fmt::format("edition {} is newer than this khub reads", edition))
                .with_hint("upgrade khub");
        }
        if (edition < 5) {
            throw stated->error("`edition` must be 5 or later: earlier ones do not name themselves")
                .with_hint("remove the key, then run `khub migrate`");
        }
        return static_cast<int>(edition);
    }
    if (has_any(&general, {"backends", "version", "license", "upstream", "source"})) {
        const bool needs_4 = has_any(&general, {"source"}) ||
                             has_any(&document, {"torch-noarch"}) ||
                             has_any(document.find("torch"), {"cxx-flags", "stable-abi"}) ||
                             has_any(document.find("tvm-ffi"), {"cxx-flags"});
        const auto upstream = general.optional_string("upstream");
        const bool fits_4 = has_any(&general, {"version"}) && has_any(&general, {"license"}) &&
                            has_any(&document, {"torch", "tvm-ffi"}) &&
                            (!upstream || is_git_url(*upstream));
        return needs_4 || fits_4 ? 4 : 3;
    }
    const bool names_backends =
        std::ranges::any_of(document.members_or_empty("kernel"),
                            [](const Value& kernel) { return has_any(&kernel, {"backend"}); });
    return names_backends || general.members().size() > 1 ? 2 : 1;
}

VersionBounds read_bounds(const Value& table, std::string_view lower, std::string_view upper) {
    VersionBounds bounds{optional_version(table, lower), optional_version(table, upper)};
    if (bounds.min && bounds.max && *bounds.min > *bounds.max) {
        throw table.at(upper).error(fmt::format("`{}` is below `{}`", upper, lower));
    }
    return bounds;
}

std::vector<Requirement> read_kernel_depends(const Value& table) {
    require_at_most(max_build_needs, table, {"python-depends", "kernel-depends"});
    std::vector<Requirement> dependencies;
    for (const Value& entry : table.items_or_empty("kernel-depends")) {
        entry.refuse_unknown_keys({"repo-id", "version", "revision"});
        dependencies.push_back(read_kernel_dependency(entry));
    }
    return dependencies;
}

class Reader {
public:
    Reader(const Value& document, Strings& warnings) : document_(document), warnings_(warnings) {}

    Manifest read() {
        if (document_.find("general") == nullptr) {
            document_.refuse_unknown_keys(names_of(top_keys()));
        }
        manifest_.edition = edition_of(document_);
        check_keys(document_, top_keys());
        const Value& general = document_.at("general");
        read_general(general);
        read_framework();
        read_kernel_tables(document_, manifest_, warnings_);
        if (edition() < 3) {
            derive_backends();
        }
        return std::move(manifest_);
    }

private:
    [[nodiscard]] int edition() const { return manifest_.edition; }

    void warn(const Value& value, std::string_view message) {
        warnings_.push_back(value.error(message).message());
    }

    static Strings names_of(Keys keys) {
        Strings names;
        for (const Key& key : keys) {
            names.emplace_back(key.name);
        }
        return names;
    }

    void check_keys(const Value& table, Keys keys) const {
        table.refuse_unknown_keys(names_of(keys));
        for (const Value& member : table.members()) {
            const Key& key = *find_key(keys, member.key());
            if (key.first_edition > edition()) {
                throw member
                    .key_error(fmt::format("`{}` needs edition {}, and this file is edition {}",
                                           key.name, key.first_edition, edition()))
                    .with_hint(fmt::format("take it out, run `khub migrate{}`, and put it back",
                                           key.first_edition > 5 ? " --edition 6" : ""));
            }
            if (key.last_edition < edition()) {
                throw member.key_error(
                    fmt::format("`{}` exists only in edition {}, and this file is edition {}",
                                key.name, key.last_edition, edition()));
            }
        }
    }

    void read_name(const Value& value) {
        manifest_.name = value.as_string();
        const std::string usual = replace_all(manifest_.name, "_", "-");
        if (!is_valid_kernel_name(usual)) {
            throw value.error(fmt::format("`{}` is not a kernel name", manifest_.name))
                .with_note(std::string(kernel_name_rule));
        }
        if (usual != manifest_.name) {
            warn(value,
                 fmt::format("kernel-builder refuses a name with underscores; write `{}`", usual));
        }
    }

    [[nodiscard]] std::optional<std::string> read_url(const Value& general,
                                                      std::string_view key) const {
        auto url = general.optional_string(key);
        if (url && !is_git_url(*url) && (edition() >= 4 || !contains(*url, "://"))) {
            throw general.at(key)
                .error(fmt::format("`{}` is not a git URL", *url))
                .with_note("write https://HOST/PATH, ssh://HOST/PATH or git@HOST:PATH");
        }
        return url;
    }

    void read_general(const Value& general) {
        check_keys(general, general_keys());
        read_name(general.at("name"));
        const bool complete = edition() >= 4;
        if (const Value* version = complete ? &general.at("version") : general.find("version")) {
            manifest_.version = read_major(*version);
        }
        manifest_.license =
            complete ? general.at("license").as_string() : general.optional_string("license");
        manifest_.upstream = read_url(general, "upstream");
        manifest_.source = read_url(general, "source");
        if (edition() >= 3) {
            for (const Value& backend : general.at("backends").items()) {
                add_unique(manifest_.backends, one_of(backend, "backend", backend_names()));
            }
        }
        if (const Value* layout = general.find("build-layout")) {
            manifest_.build_layout = one_of(*layout, "layout", {"files", "zip"});
        }
        manifest_.python_depends = general.strings_or_empty("python-depends");
        manifest_.kernel_depends = read_kernel_depends(general);
        if (const Value* hub = general.find("hub")) {
            read_hub(*hub);
        }
        for (const std::string& backend : backend_names()) {
            if (const Value* table = general.find(backend)) {
                check_keys(*table, backend_keys(backend));
                keep(backend,
                     {read_bounds(*table, "minver", "maxver"),
                      table->strings_or_empty("python-depends"), read_kernel_depends(*table)});
            }
        }
        keep("cuda", {read_bounds(general, "cuda-minver", "cuda-maxver"), {}, {}});
        universal_ = general.optional_bool("universal").value_or(false);
    }

    void keep(const std::string& backend, BackendTable table) {
        if (table != BackendTable{}) {
            manifest_.backend_tables[backend] = std::move(table);
        }
    }

    void read_hub(const Value& hub) {
        hub.refuse_unknown_keys({"repo-id", "branch"});
        if (const Value* repo = hub.find("repo-id")) {
            manifest_.repo = parse_at(*repo, RepoId::parse);
        }
        if (const Value* branch = hub.find("branch")) {
            parse_at(*branch, require_valid_revision);
            manifest_.branch = branch->as_string();
        }
    }

    void read_framework() {
        FrameworkTable& framework = manifest_.framework;
        const Value* table = nullptr;
        for (const TableKind kind : all_frameworks) {
            FrameworkTable candidate;
            candidate.kind = kind;
            const Value* found = document_.find(candidate.table_name());
            if (found == nullptr) {
                continue;
            }
            if (table != nullptr) {
                throw found->key_error(
                    fmt::format("a kernel has one framework, but here are `[{}]` and `[{}]`",
                                table->key(), found->key()));
            }
            table = found;
            framework = candidate;
        }
        if (table == nullptr) {
            if (edition() == 3 || universal_) {
                return;
            }
            throw document_.error(edition() < 3 ? "the table `[torch]` is missing"
                                                : "the framework's table is missing: add "
                                                  "`[torch]`, `[tvm-ffi]` or `[torch-noarch]`");
        }
        check_keys(*table, framework_keys(framework.kind));
        const bool needs_src = framework.kind == TableKind::tvm_ffi && edition() < 6;
        framework.src = read_paths(needs_src ? table->at("src").items()  //
                                             : table->items_or_empty("src"));
        framework.include = read_paths(table->items_or_empty("include"));
        framework.cxx_flags = table->strings_or_empty("cxx-flags");
        framework.pyext = optional_strings(*table, "pyext");
        framework.versions = read_bounds(*table, "minver", "maxver");
        read_stable_abi(*table);
        read_python_archs(*table);
        if (framework.kind == TableKind::mlx_noarch && manifest_.backends != Strings{"metal"}) {
            throw table->key_error("`[mlx-noarch]` needs `backends = [\"metal\"]`");
        }
        universal_ = universal_ || table->optional_bool("universal").value_or(false);
        if (universal_) {
            FrameworkTable python_only;
            python_only.pyext = framework.pyext;
            framework.kind = python_only.kind;
            if (framework != python_only) {
                warn(*table, "a universal kernel uses only `pyext` of `[torch]`");
            }
        }
    }

    void read_stable_abi(const Value& table) {
        const Value* value = table.find("stable-abi");
        if (value == nullptr) {
            return;
        }
        if (!value->is_object()) {
            manifest_.framework.stable_abi[""] = *optional_version(table, "stable-abi");
            return;
        }
        if (edition() < 5) {
            throw value->key_error("a `stable-abi` per backend needs `edition = 5` in `[general]`");
        }
        value->refuse_unknown_keys(backend_names());
        for (const Value& member : value->members()) {
            manifest_.framework.stable_abi[member.key()] = *optional_version(*value, member.key());
        }
    }

    void read_python_archs(const Value& table) {
        for (const Value& member : table.members()) {
            for (const KernelSpelling& spelling : kernel_spellings()) {
                if (spelling.archs == replace_all(member.key(), "_", "-") &&
                    !manifest_.framework.archs.emplace(spelling.backend, member.as_strings())
                         .second) {
                    throw member.key_error(fmt::format("`{}` is given twice", spelling.archs));
                }
            }
        }
    }

    void derive_backends() {
        for (const std::string& backend : backend_names()) {
            // Editions 1 and 2 predate TPU support, so `universal` does not include TPUs.
            if (universal_
                    ? backend != "tpu"
                    : std::ranges::count(manifest_.kernels, backend, &KernelTable::backend) > 0) {
                manifest_.backends.push_back(backend);
            }
        }
    }

    const Value& document_;
    Strings& warnings_;
    Manifest manifest_;
    bool universal_ = false;
};

}  // namespace

Manifest Manifest::parse(std::string_view text, std::string_view origin, Strings* warnings) {
    Strings unread;
    const Value document = parse_toml(text, origin);
    return Reader(document, warnings != nullptr ? *warnings : unread).read();
}

}  // namespace khub
