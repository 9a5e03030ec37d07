#include "author/build/scaffold.hpp"

#include <algorithm>
#include <span>

#include "author/build/package.hpp"
#include "base/atomic_file.hpp"
#include "environment/import_path.hpp"
#include "format/toml_editor.hpp"

namespace khub {

std::span<const EmbeddedFile> example_files();

namespace {

struct Starter {
    std::string_view framework;
    std::string_view example;
    /// The Python packages that the example's build and tests need.
    std::string_view packages;
};

constexpr Starter starters[] = {
    {"torch", "hello-silu", "torch numpy"},
    {"tvm-ffi", "hello-norm", "apache-tvm-ffi numpy"},
    {"python", "hello-relu", "torch numpy"},
};

void check_name(const std::string& name) {
    if (!is_valid_kernel_name(name)) {
        const std::string guess = replace_all(replace_all(to_lower(name), "_", "-"), " ", "-");
        throw Error(Errc::usage, fmt::format("`{}` is not a kernel name", name))
            .with_note(std::string(kernel_name_rule))
            .with_hint(is_valid_kernel_name(guess) ? fmt::format("try `{}`", guess) : "");
    }
    const Strings taken{"torch", "numpy", "tvm-ffi", "pytest", "json", "pathlib"};
    if (!is_linkable_name(python_name(name)) || contains(taken, name)) {
        throw Error(Errc::usage,
                    fmt::format("`import {}` would not give this kernel", python_name(name)))
            .with_hint("choose another name");
    }
}

}  // namespace

Strings scaffold_frameworks() {
    Strings names;
    for (const Starter& starter : starters) {
        names.emplace_back(starter.framework);
    }
    return names;
}

Strings scaffold_kernel(const std::string& name, const std::optional<RepoId>& repo,
                        const std::string& framework) {
    check_name(name);
    const fs::path folder = name;
    if (path_exists(folder) && (!is_folder(folder) || !list_folder(folder).empty())) {
        throw Error(Errc::usage, fmt::format("`{}` already exists", folder.string()))
            .with_hint("choose another name, or run this in another folder");
    }
    const Starter& starter = *std::ranges::find(starters, framework, &Starter::framework);
    const std::map<std::string, std::string> values = {
        {"REPO", repo ? repo->to_string() : "OWNER/" + name},
        {"NAME", name},
        {"MODULE", python_name(name)},
        {"PACKAGES", std::string(starter.packages)}};
    // Replace through markers, since the new name may contain the example's name.
    const auto rename = [&](std::string_view text) {
        std::string marked =
            replace_all(text, fmt::format("examples/{}", starter.example), "@REPO@");
        if (!repo) {
            marked = replace_all(marked, "[general.hub]\nrepo-id =",
                                 "# Where `khub publish` sends it:\n# [general.hub]\n# repo-id =");
        }
        marked = replace_all(marked, starter.example, "@NAME@");
        return fill_in(replace_all(marked, python_name(starter.example), "@MODULE@"), values);
    };

    const TempDir scratch(fs::absolute(folder).parent_path());
    const fs::path staged = scratch.path() / "kernel";
    const std::string prefix = fmt::format("/examples/{}/", starter.example);
    for (const EmbeddedFile& file : example_files()) {
        if (const auto found = file.name.find(prefix); found != std::string_view::npos) {
            write_file(staged / rename(file.name.substr(found + prefix.size())),
                       rename(file.content));
        }
    }
    write_file(staged / "CARD.md", render_template("card.md", values) +
                                       (repo ? render_template("card_install.md", values) : ""));
    write_file(staged / ".github/workflows/kernel.yml", render_template("workflow.yml", values));
    write_file(staged / ".gitignore", "/build/\n/.venv/\n__pycache__/\n*.key\n");
    rename_path(staged, folder);
    return list_files(folder);
}

namespace {

Value document_of(const Manifest& manifest) {
    try {
        return manifest.to_value();
    } catch (const Error& error) {
        if (manifest.edition >= 4 && !manifest.license) {
            throw error.with_hint("name the kernel's licence, as in `--license Apache-2.0`");
        }
        throw;
    }
}

}  // namespace

Migration migrate_manifest(const KernelSource& source, const MigrationRequest& request,
                           Reporter& reporter) {
    Manifest manifest = source.manifest;
    manifest.edition = request.edition.value_or(newest_manifest_edition);
    if (request.license) {
        if (manifest.license && manifest.license != request.license) {
            throw Error(Errc::usage,
                        fmt::format("the manifest already has the licence `{}`", *manifest.license))
                .with_hint("leave out `--license`");
        }
        manifest.license = request.license;
    }

    // Write to the real path, so that a manifest that is a symlink stays a symlink.
    const fs::path path = fs::canonical(source.folder / manifest_file);
    const std::string before = read_file(path, max_manifest_bytes);
    if (manifest == source.manifest) {
        return {manifest.edition, false, before};
    }
    const Value document = document_of(manifest);
    TomlEditor editor(before, std::string(manifest_file));
    if (document == editor.document()) {
        return {manifest.edition, false, before};
    }

    const bool edited = editor.assign(document);
    const std::string text = edited ? editor.text() : write_toml(document);
    if (!request.dry_run) {
        const auto mode = static_cast<unsigned>(fs::status(path).permissions());
        if (!edited && contains(before, "#")) {
            const fs::path copy = path.string() + ".orig";
            replace_file(copy, before, mode);
            reporter.warning(
                fmt::format("the comments could not be carried over; the old file is kept as `{}`",
                            copy.string()));
        }
        replace_file(path, text, mode);
    }
    return {manifest.edition, true, text};
}

}  // namespace khub
