#include "author/build/header_libraries.hpp"

#include <sstream>

#include "base/hash.hpp"
#include "catalog/catalog.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

const PinnedTool* find_library(const Catalog& catalog, const std::string& name) {
    const auto found = catalog.toolchains().find(name);
    return found == catalog.toolchains().end() ? nullptr : &found->second;
}

fs::path main_headers(const fs::path& folder) {
    return is_folder(folder / "include") ? folder / "include" : folder;
}

/// Reads the macros that end in `_MAJOR`, `_MINOR` and `_PATCH`, else the CMake project's version.
std::optional<Version> read_library_version(const fs::path& folder, const PinnedTool& pinned) {
    Strings parts;
    const auto header = read_file_if_exists(main_headers(folder) / pinned.version_header);
    for (const char* suffix : {"_MAJOR", "_MINOR", "_PATCH"}) {
        for (const std::string& line : split_lines(header.value_or(""))) {
            std::string directive;
            std::string macro;
            std::string value;
            std::istringstream(line) >> directive >> macro >> value;
            if (directive == "#define" && macro.ends_with(suffix)) {
                parts.push_back(value);
                break;
            }
        }
    }
    if (!parts.empty()) {
        return Version::try_parse(join(parts, "."));
    }
    constexpr std::string_view marker = " VERSION ";
    for (const std::string& line :
         split_lines(read_file_if_exists(folder / "CMakeLists.txt").value_or(""))) {
        if (line.starts_with("project(") && contains(line, marker)) {
            return Version::parse_prefix(line.substr(line.find(marker) + marker.size()));
        }
    }
    return std::nullopt;
}

void check_library_version(const fs::path& folder, const PinnedTool& pinned, bool is_release,
                           Reporter& reporter) {
    const std::string wanted =
        fmt::format("`{}` stands for version {}", pinned.name, pinned.version.to_string());
    const auto version = read_library_version(folder, pinned);
    if (version == pinned.version || (!version && !is_release)) {
        return;
    }
    const std::string message =
        fmt::format("{}, but `{}` {}", wanted, folder.string(),
                    version ? "holds " + version->to_string() : "does not say which it holds");
    if (is_release && version) {
        throw Error(Errc::usage, message)
            .with_hint("leave out that `--dep`, and khub fetches the pinned version");
    }
    reporter.warning(message);
}

}  // namespace

HeaderLibraries::HeaderLibraries(Services& services, const Strings& names,
                                 const BuildRequest& request, bool is_release) {
    Strings unknown;
    for (const std::string& name : names) {
        const PinnedTool* pinned = find_library(services.catalog(), name);
        if (const auto given = request.dependencies.find(name);
            given != request.dependencies.end()) {
            folders_[name] = fs::canonical(given->second);
            if (pinned != nullptr && !pinned->version_header.empty()) {
                check_library_version(given->second, *pinned, is_release, services.reporter());
            }
        } else if (pinned != nullptr) {
            folders_[name] = folder_of(*pinned);
            tools_.push_back(pinned);
        } else {
            unknown.push_back(name);
        }
    }
    if (!unknown.empty()) {
        throw Error(Errc::failure,
                    fmt::format("this kernel depends on `{}`, which the catalog does not pin",
                                join(unknown, "`, `")))
            .with_hint(fmt::format("run `khub build {}--dep {}=DIR`",
                                   is_release ? "--release " : "", join(unknown, "=DIR --dep ")));
    }
}

Strings HeaderLibraries::include_folders(const Strings& names) const {
    Strings folders;
    for (const std::string& name : names) {
        add_unique(folders, main_headers(folder(name)).string());
        if (const fs::path utilities = folder(name) / "tools/util/include"; is_folder(utilities)) {
            add_unique(folders, utilities.string());
        }
    }
    return folders;
}

const std::string& HeaderLibraries::digest(const std::string& name) {
    if (!digests_.contains(name)) {
        Hasher hasher(HashKind::sha256);
        for (const fs::path include : include_folders({name})) {
            for (const std::string& path : list_files(include)) {
                hasher.update(path).update(
                    Hasher(HashKind::sha256).update_from_file(include / path).finish());
            }
        }
        digests_[name] = hasher.finish_hex();
    }
    return digests_.at(name);
}

}  // namespace khub
