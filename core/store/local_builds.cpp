#include "store/local_builds.hpp"

#include <algorithm>
#include <array>

#include "trust/sigstore/bundle.hpp"

namespace khub {
namespace {

/// `list_files` skips symlinks that do not point to a file, so part of the build would silently go
/// missing.
void refuse_links_to_non_files(const fs::path& folder) {
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
        if (entry.is_symlink() && !is_file(entry.path())) {
            throw Error(Errc::invalid_input,
                        fmt::format("`{}` is a link that leads to no file", entry.path().string()))
                .with_hint(
                    "a build holds only files: copy in what it should lead to, or remove it");
        }
    }
}

LocalBuild read_build(const fs::path& folder, std::string variant, VariantName name) {
    LocalBuild build;
    build.variant = std::move(variant);
    build.name = std::move(name);
    build.folder = folder;
    build.files = list_files(folder);
    refuse_links_to_non_files(folder);
    std::erase_if(build.files, is_bytecode);
    for (const std::string& path : build.files) {
        require_safe_relative_path(path, folder.string());
        // File names go into JSON (the digest and the commit request), which needs valid UTF-8.
        if (printable(path) != path) {
            throw Error(Errc::invalid_input, fmt::format("the name of `{}` is not plain UTF-8",
                                                         (folder / path).string()));
        }
    }
    build.metadata_text = read_file_if_exists(folder / metadata_file, max_metadata_bytes);
    if (build.metadata_text) {
        build.metadata = Metadata::parse(*build.metadata_text, (folder / metadata_file).string());
    }
    build.signature = read_file_if_exists(folder / signature_file, sigstore::max_bundle_bytes);
    return build;
}

bool looks_like_a_build(const fs::path& folder) {
    return is_file(folder / metadata_file) || is_file(folder / "__init__.py");
}

/// The absolute path without a final slash, so that `filename()` works even for `.`.
fs::path whole_path(const fs::path& folder) {
    return (fs::absolute(folder) / "").lexically_normal().parent_path();
}

/// A plugin may add other backends, but builds for those always have metadata.
bool has_well_known_backend(const VariantName& name) {
    return name.framework != Framework::sdk &&
           contains(Strings{"", "cpu", "cuda", "rocm", "xpu", "metal", "neuron", "cann", "tpu"},
                    name.backend);
}

/// Parses the folder's name if the folder is a build. Source folders such as `torch-scatter`,
/// `torch-cpu`, `torch-ext` or `sdk` also parse as variants without compiled code, so for such
/// names the contents and the parent folder decide.
std::optional<VariantName> name_of_build(const fs::path& folder) {
    const fs::path whole = whole_path(folder);
    auto name = is_folder(whole) ? VariantName::parse(whole.filename().string()) : std::nullopt;
    if (!name || name->is_compiled()) {
        return name;
    }
    const auto holds = [&](const char* entry) { return path_exists(whole / entry); };
    if (name->backend == "ext" || holds("build.toml")) {
        return std::nullopt;
    }
    const fs::path parent = whole.parent_path().filename();
    if (parent == "build" || parent == "result") {
        return name;
    }
    if (std::ranges::any_of(std::array{"pyproject.toml", "setup.py", "CMakeLists.txt", "flake.nix",
                                       "khub.toml", ".git"},
                            holds)) {
        return std::nullopt;
    }
    // The oldest builds have no metadata, and keep their Python package in a subfolder.
    const bool is_package =
        holds("__init__.py") || std::ranges::any_of(list_folder(whole), [&](const auto& entry) {
            return is_file(whole / entry / "__init__.py");
        });
    const bool is_old_build = is_package && has_well_known_backend(*name) &&
                              !path_exists(whole.parent_path() / "build.toml");
    return is_file(whole / metadata_file) || is_old_build ? name : std::nullopt;
}

LocalBuilds builds_in(const fs::path& parent) {
    LocalBuilds found;
    if (!is_folder(parent)) {
        return found;
    }
    for (const std::string& entry : list_folder(parent)) {
        if (const auto name = name_of_build(parent / entry)) {
            found.parent = parent;
            found.builds.push_back(read_build(parent / entry, entry, *name));
        } else if (!VariantName::parse(entry) && looks_like_a_build(parent / entry)) {
            found.skipped.push_back(entry);
        }
    }
    return found;
}

}  // namespace

LocalBuilds find_local_builds(const fs::path& folder) {
    LocalBuilds result;
    for (const fs::path& parent : {folder / "result", folder / "build", folder}) {
        LocalBuilds found = builds_in(parent);
        if (!found.builds.empty()) {
            return found;
        }
        if (result.skipped.empty()) {
            result.skipped = std::move(found.skipped);
        }
    }
    if (const auto name = name_of_build(folder)) {
        const fs::path whole = whole_path(folder);
        return {.parent = whole.parent_path(),
                .builds = {read_build(whole, whole.filename().string(), *name)},
                .skipped = {}};
    }
    return result;
}

LocalBuilds require_local_builds(const fs::path& folder) {
    if (!is_folder(folder)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a folder", folder.string()));
    }
    LocalBuilds found = find_local_builds(folder);
    if (!found.builds.empty()) {
        return found;
    }
    Strings notes{
        "a build is a folder such as `torch213-cxx11-cu130-x86_64-linux` or `torch-cpu`, in "
        "`result/`, `build/` or the folder itself"};
    for (const std::string& entry : found.skipped) {
        notes.push_back(fmt::format("`{}` is not the name of a variant", entry));
    }
    throw Error(Errc::invalid_input, fmt::format("there are no builds in `{}`", folder.string()))
        .with_notes(notes)
        .with_hint(fmt::format("make them with `khub build {}`", shell_quote(folder.string())));
}

}  // namespace khub
