#include "scan/native_package.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "base/parallel.hpp"
#include "binary/native_library.hpp"
#include "environment/import_path.hpp"
#include "scan/package_metadata.hpp"

namespace khub {
namespace {

std::string read_metadata_file(const Root& root, const fs::path& file) {
    try {
        return root.read(file).value_or("");
    } catch (const Error& error) {
        if (error.is_system_fault()) {
            throw;
        }
        return {};
    }
}

/// The single minor version that `==2.10.0`, `==2.10.*` or `~=2.10.0` allows.
std::optional<Version> pinned_minor(std::string_view versions) {
    const std::size_t sign = std::min(versions.find("=="), versions.find("~="));
    if (sign == std::string_view::npos) {
        return std::nullopt;
    }
    const auto pin = Version::parse_prefix(trim(versions.substr(sign + 2)));
    const std::size_t parts = pin ? split(pin->to_string(), '.').size() : 0;
    return pin && parts >= (versions[sign] == '~' ? 3 : 2) ? std::optional(pin->major_minor())
                                                           : std::nullopt;
}

void read_requirements(NativePackage& package, std::string_view metadata) {
    for (const PackageRequirement& requirement : PackageMetadata::parse(metadata).requirements) {
        if (contains(requirement.marker, "extra")) {
            continue;
        }
        package.requirements.push_back(requirement.name);
        if (requirement.name == "torch" && requirement.marker.empty()) {
            package.torch_pin = pinned_minor(requirement.versions);
        }
    }
}

/// The top-level modules and packages. Below a namespace, such as `cuda/` in `cuda/bindings/`,
/// the distribution's own package is the entry.
std::vector<TraceRequest::Root> find_entries(const fs::path& folder, const Strings& files) {
    constexpr std::string_view init = "/__init__.py";
    std::vector<TraceRequest::Root> entries;
    std::set<std::string> packages;
    for (const std::string& file : files) {
        if (file.ends_with(init) && file.find('.') == file.rfind('.')) {
            packages.insert(file.substr(0, file.size() - init.size()));
        } else if (file.ends_with(".py") && !contains(file, "/")) {
            entries.push_back({library_stem(file), folder / file, {}});
        }
    }
    std::set<std::string> namespaces;
    for (const std::string& package : packages) {
        bool is_inner = false;
        for (fs::path above = package;
             !is_inner && !(above = above.parent_path()).empty() && above != "/";) {
            is_inner = packages.contains(above);
        }
        if (is_inner) {
            continue;
        }
        if (const std::string top = split(package, '/').front();
            top != package && namespaces.insert(top).second) {
            entries.push_back({top, {}, {folder / top}});
        }
        entries.push_back(
            {replace_all(package, "/", "."), folder / package / "__init__.py", {folder / package}});
    }
    return entries;
}

/// The folder that holds the top-level package `top`: `site`, or the sources of `pip install -e`.
fs::path folder_holding(const PythonEnvironment& python, const std::string& top,
                        const fs::path& site) {
    const auto found = python.find_module(top);
    return found && found->filename() == top ? found->parent_path() : site;
}

/// Editable installs, eggs and Debian's packages have no list of files, so this walks their
/// folders.
NativePackage walk_distribution(const PythonEnvironment& python,
                                const InstalledDistribution& distribution,
                                std::string_view metadata) {
    const Root& root = python.root();
    Strings tops = split_lines(read_metadata_file(root, distribution.folder / "top_level.txt"));
    std::erase_if(tops, [](const std::string& top) { return !is_safe_relative_path(top); });
    if (tops.empty()) {
        tops.push_back(replace_all(distribution.name, "-", "_"));
    }
    const fs::path folder = folder_holding(python, tops.front(), distribution.folder.parent_path());
    Strings files;
    for (const std::string& name : root.list(folder)) {
        if (contains(tops, library_stem(name)) && !name.ends_with("-info")) {
            const Strings below = files_below(root, folder, name);
            files.insert(files.end(), below.begin(), below.end());
        }
    }
    NativePackage package =
        NativePackage::of_files(distribution.name, distribution.version, folder, files, metadata);
    // Record the folders too, since a library that is built later shows only in its folder's time.
    std::set<fs::path> folders{folder};
    for (const std::string& file : files) {
        folders.insert((folder / file).parent_path());
    }
    package.consulted.assign(folders.begin(), folders.end());
    return package;
}

NativePackage read_distribution(const PythonEnvironment& python,
                                const InstalledDistribution& distribution) {
    const Root& root = python.root();
    const fs::path& info = distribution.folder;
    const Strings files = read_record(read_metadata_file(root, info / "RECORD"));
    const bool has_libraries = std::ranges::any_of(files, has_library_name);
    const bool is_editable =
        !has_libraries &&
        contains(read_metadata_file(root, info / "direct_url.json"), "\"editable\"");
    const bool lists_files = !files.empty() && !is_editable;
    const std::string metadata =
        lists_files && !has_libraries ? "" : read_metadata_file(root, info / "METADATA");
    NativePackage package = lists_files
                                ? NativePackage::of_files(distribution.name, distribution.version,
                                                          info.parent_path(), files, metadata)
                                : walk_distribution(python, distribution, metadata);
    package.consulted.push_back(info / "RECORD");
    package.consulted.push_back(info / "METADATA");
    return package;
}

/// conda records a package in `conda-meta/NAME-VERSION-BUILD.json`, with the paths of its files.
void add_conda_packages(const PythonEnvironment& python, std::vector<NativePackage>& packages,
                        std::vector<fs::path>& consulted) {
    const Root& root = python.root();
    const fs::path& site = python.install_folder();
    const std::string start =
        fmt::format("\"{}/", site.lexically_relative(python.prefix()).native());
    std::set<std::string> claimed;
    for (const NativePackage& package : packages) {
        claimed.insert(package.libraries.begin(), package.libraries.end());
    }
    consulted.push_back(python.prefix() / "conda-meta");
    for (const std::string& name : root.list(consulted.back())) {
        Strings parts = split(name, '-');
        if (!name.ends_with(".json") || parts.size() < 3) {
            continue;
        }
        // These records can be larger than `parse_json` accepts, and only the paths are needed, so
        // search the text.
        const std::string text = read_metadata_file(root, consulted.back() / name);
        std::set<std::string> files;
        for (std::size_t at = text.find(start); at != std::string::npos;
             at = text.find(start, at)) {
            at += start.size();
            files.insert(text.substr(at, text.find('"', at) - at));
        }
        const std::string version = parts[parts.size() - 2];
        parts.resize(parts.size() - 2);
        NativePackage package =
            NativePackage::of_files(normalized_distribution_name(join(parts, "-")), version, site,
                                    {files.begin(), files.end()}, "");
        const auto is_distribution = [](const std::string& file) {
            return contains(file, "-info");
        };
        const auto is_claimed = [&](const std::string& file) { return claimed.contains(file); };
        if (std::ranges::none_of(files, is_distribution) &&
            std::ranges::none_of(package.libraries, is_claimed)) {
            packages.push_back(std::move(package));
        }
    }
}

}  // namespace

Strings read_record(std::string_view text) {
    Strings paths;
    for (const std::string& line : split_lines(text)) {
        // Each line is `PATH,HASH,SIZE` in CSV, which quotes a path that has a comma.
        const bool is_quoted = line.starts_with('"');
        std::string path = is_quoted
                               ? replace_all(line.substr(1, line.rfind('"') - 1), "\"\"", "\"")
                               : line.substr(0, line.find(','));
        if (!path.empty() && !path.starts_with('/') && !path.ends_with(".pyc")) {
            paths.push_back(std::move(path));
        }
    }
    return paths;
}

Strings files_below(const Root& root, const fs::path& folder, const std::string& top) {
    const fs::path start = root.follow(folder / top);
    if (!is_folder(start)) {
        return {top};
    }
    Strings files;
    std::error_code problem;
    std::error_code ignored;
    for (fs::recursive_directory_iterator
             entry(start, fs::directory_options::skip_permission_denied, problem),
         end;
         !problem && entry != end; entry.increment(problem)) {
        if (entry->is_symlink(ignored) || entry->is_regular_file(ignored)) {
            files.push_back(fs::path(top) / entry->path().lexically_relative(start));
        }
    }
    return files;
}

NativePackage NativePackage::of_files(std::string name, std::string version, const fs::path& folder,
                                      const Strings& files, std::string_view metadata) {
    NativePackage package{.name = std::move(name), .version = std::move(version), .folder = folder};
    std::set<std::string> libraries;
    std::ranges::copy_if(files, std::inserter(libraries, libraries.end()), has_library_name);
    package.libraries.assign(libraries.begin(), libraries.end());
    if (!libraries.empty()) {
        package.entries = find_entries(folder, files);
        read_requirements(package, metadata);
    }
    return package;
}

std::vector<NativePackage> find_native_packages(const PythonEnvironment& python,
                                                std::vector<fs::path>& consulted) {
    const std::vector<InstalledDistribution> distributions = python.distributions();
    std::vector<NativePackage> packages(distributions.size());
    parallel_for(packages.size(), std::thread::hardware_concurrency(), [&](std::size_t index) {
        packages[index] = read_distribution(python, distributions[index]);
    });
    if (python.kind() == EnvironmentKind::conda) {
        add_conda_packages(python, packages, consulted);
    }
    for (const NativePackage& package : packages) {
        consulted.insert(consulted.end(), package.consulted.begin(), package.consulted.end());
    }
    std::erase_if(packages, [](const NativePackage& package) { return package.libraries.empty(); });
    return packages;
}

}  // namespace khub
