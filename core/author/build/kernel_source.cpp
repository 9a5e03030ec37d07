#include "author/build/kernel_source.hpp"

#include <algorithm>

#include "base/toml.hpp"
#include "target/predicate.hpp"

namespace khub {
namespace {

std::string origin_of(const fs::path& folder, std::string_view file) {
    return (folder / file).lexically_normal().string();
}

void find_missing(const fs::path& folder, const Value& table, Strings& messages) {
    for (const Value& file : table.items_or_empty("src")) {
        if (!path_exists(folder / file.as_string())) {
            messages.push_back(
                file.error(fmt::format("`{}` does not exist", file.as_string())).message());
        }
    }
    for (const Value& include : table.items_or_empty("include")) {
        if (!is_folder(folder / include.as_string())) {
            messages.push_back(
                include.error(fmt::format("there is no folder `{}`", include.as_string()))
                    .message());
        }
    }
}

}  // namespace

std::optional<KernelSource> KernelSource::find(const fs::path& folder) {
    const auto text = read_file_if_exists(folder / manifest_file, max_manifest_bytes);
    if (!text) {
        return std::nullopt;
    }
    KernelSource source;
    source.folder = folder;
    source.manifest = Manifest::parse(*text, origin_of(folder, manifest_file), &source.warnings);
    if (const auto own = read_file_if_exists(folder / "khub.toml", max_manifest_bytes)) {
        source.package = PackageTable::parse(*own, origin_of(folder, "khub.toml"));
        if (!source.package.predicate.is_null()) {
            Predicate::parse(source.package.predicate);  // Throws if the predicate is invalid.
        }
    }
    return source;
}

KernelSource KernelSource::load(const fs::path& folder) {
    auto source = is_folder(folder) ? find(folder) : std::nullopt;
    if (!source) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is not a folder with a {}", folder.string(), manifest_file))
            .with_hint("name a kernel's folder, or start one with `khub new NAME`");
    }
    return std::move(*source);
}

fs::path KernelSource::python_package() const {
    return fs::path(manifest.framework.python_folder()) / python_name(manifest.name);
}

Strings KernelSource::missing_files() const {
    // `Manifest` keeps no positions, so parse the file again to get them.
    const std::string origin = origin_of(folder, manifest_file);
    const Value document = parse_toml(read_file(folder / manifest_file), origin);
    Strings messages;
    if (const Value* table = document.find(manifest.framework.table_name())) {
        find_missing(folder, *table, messages);
    }
    for (const Value& table : document.members_or_empty("kernel")) {
        find_missing(folder, table, messages);
    }
    return messages;
}

namespace {

bool has_extension(const std::string& path, std::initializer_list<std::string_view> extensions) {
    return std::ranges::any_of(extensions, [&](auto each) { return path.ends_with(each); });
}

bool is_source(const std::string& path) {
    return has_extension(path, {".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".mm", ".metal"});
}

bool is_header(const std::string& path) {
    return has_extension(path,
                         {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp"});
}

void find_headers(const fs::path& root, const std::string& prefix, NativeFiles& files) {
    for (const std::string& name : list_folder(root / prefix)) {
        const std::string path = prefix + name;
        const fs::path full = root / path;
        if (!is_folder(full)) {
            if ((is_header(name) || is_source(name)) && !files.sources.contains(path) &&
                is_file(full)) {
                files.headers.insert(path);
            }
        } else if (!name.starts_with('.') && path != "build" && !fs::is_symlink(full) &&
                   !path_exists(full / "pyvenv.cfg") && !path_exists(full / "conda-meta")) {
            find_headers(root, path + "/", files);
        }
    }
}

}  // namespace

std::string normal_path(const std::string& path) {
    return fs::path(path).lexically_normal().string();
}

NativeFiles NativeFiles::find(const KernelSource& source) {
    NativeFiles files;
    const auto add_listed = [&](const Strings& listed) {
        for (const std::string& path : listed) {
            if (is_file(source.folder / path)) {
                (is_source(path) ? files.sources : files.headers).insert(normal_path(path));
            }
        }
    };
    add_listed(source.manifest.framework.src);
    for (const KernelTable& kernel : source.manifest.kernels) {
        add_listed(kernel.src);
    }
    find_headers(source.folder, "", files);
    return files;
}

Strings python_files(const KernelSource& source) {
    const fs::path package = source.folder / source.python_package();
    if (!is_file(package / "__init__.py")) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` does not exist",
                                (package / "__init__.py").lexically_normal().string()))
            .with_note("a kernel's Python package is named after it, with `_` for `-`");
    }
    Strings extensions = source.manifest.framework.pyext.value_or(Strings{});
    extensions.insert(extensions.end(), {"py", "pyi"});
    Strings files;
    for (const std::string& path : list_files(package)) {
        const auto has = [&](const std::string& each) { return path.ends_with("." + each); };
        if (!is_bytecode(path) && std::ranges::any_of(extensions, has)) {
            require_safe_relative_path(path, package.string());
            files.push_back(path);
        }
    }
    return files;
}

}  // namespace khub
