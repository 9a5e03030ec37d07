#include "author/build/source_files.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace khub {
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
