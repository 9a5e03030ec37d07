#include "environment/site_package.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <span>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/quick_hash.hpp"
#include "environment/import_path.hpp"
#include "format/metadata.hpp"

namespace khub {

std::span<const EmbeddedFile> python_loader_files();

namespace {

constexpr std::string_view installer_line = "khub\n";
constexpr std::chrono::seconds lock_patience{30};
constexpr int max_swap_attempts = 100;

void write_durably(const fs::path& path, std::string_view bytes) {
    write_file(path, bytes);
    File::open_for_reading(path).sync();
}

std::string csv_field(const std::string& text) {
    const bool plain = text.find_first_of(",\"\r\n") == std::string::npos;
    return plain ? text : '"' + replace_all(text, "\"", "\"\"") + '"';
}

bool exchange(const fs::path& one, const fs::path& other) {
#ifdef __APPLE__
    return renamex_np(one.c_str(), other.c_str(), RENAME_SWAP) == 0;
#else
    return renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE) == 0;
#endif
}

/// Puts the folder `staged` at `place`. What was there ends up beside `staged`.
void swap_in(const fs::path& staged, const fs::path& place) {
    for (int attempt = 0; attempt < max_swap_attempts; ++attempt) {
        if (std::rename(staged.c_str(), place.c_str()) == 0) {
            return;
        }
        if (errno != ENOTEMPTY && errno != EEXIST) {
            break;
        }
        if (exchange(staged, place)) {
            return;
        }
        // NFS cannot exchange, and an overlay cannot move a folder of a lower layer at all.
        const fs::path aside = fmt::format("{}.old{}", staged.string(), attempt);
        if (std::rename(place.c_str(), aside.c_str()) != 0 && errno != ENOENT) {
            remove_tree(place);
        }
    }
    throw os_error("replace", place.string(), errno);
}

std::string place_of(const EmbeddedFile& file) {
    return contains(file.name, "/stubs/")
               ? "__init__.py"
               : fmt::format("_khub/{}", file.name.substr(file.name.rfind('/') + 1));
}

}  // namespace

StagedPackage::StagedPackage(const fs::path& site, SiteDistribution distribution,
                             std::string_view stub)
    : site_(site), distribution_(std::move(distribution)), staging_(site) {
    for (const EmbeddedFile& file : python_loader_files()) {
        const fs::path place = place_of(file);
        if (place != "__init__.py" || fs::path(file.name).stem() == stub) {
            write(place, file.content);
        }
    }
}

void StagedPackage::write(const fs::path& relative, std::string_view bytes) {
    write_durably(staging_.path() / "package" / relative, bytes);
    files_.push_back(relative.string());
}

void StagedPackage::copy_tree(const fs::path& source, const fs::path& relative) {
    for (const std::string& file : list_files(source)) {
        if (is_bytecode(file)) {
            continue;
        }
        const fs::path copy = staging_.path() / "package" / relative / file;
        make_folders(copy.parent_path());
        std::error_code error;
        fs::copy_file(source / file, copy, error);
        if (error) {
            throw os_error("copy", (source / file).string(), error.value());
        }
        File::open_for_reading(copy).sync();
        files_.push_back((relative / file).string());
    }
}

void StagedPackage::write_metadata(const fs::path& info) const {
    const std::string metadata = fmt::format(
        "Metadata-Version: 2.1\nName: {}\nVersion: {}\nSummary: {}\n",
        replace_all(distribution_.name, "_", "-"), distribution_.version, distribution_.summary);
    write_durably(info / "METADATA", metadata);
    write_durably(info / "INSTALLER", installer_line);
    write_durably(info / "top_level.txt", distribution_.module + "\n");

    std::string record;
    for (const std::string& file : files_) {
        record += csv_field(distribution_.module + "/" + file) + ",,\n";
    }
    for (const char* file : {"METADATA", "INSTALLER", "top_level.txt", "RECORD"}) {
        record += csv_field((info.filename() / file).string()) + ",,\n";
    }
    write_durably(info / "RECORD", record);
}

void StagedPackage::commit() {
    const std::string info = distribution_.info_folder();
    write_metadata(staging_.path() / info);
    swap_in(staging_.path() / info, site_ / info);
    // Until the package follows, the old one counts as broken, so a kill here is repaired.
    remove_metadata(site_, distribution_.name, info);
    swap_in(staging_.path() / "package", site_ / distribution_.module);
    sync_folder(site_);
}

std::string loader_identity() {
    static const std::string identity = [] {
        std::uint64_t hash = 0;
        for (const EmbeddedFile& file : python_loader_files()) {
            hash = hash * 31 + quick_hash(file.content);
        }
        return fmt::format("{:016x}", hash);
    }();
    return identity;
}

bool is_package_whole(const fs::path& location, const SiteDistribution& distribution) {
    // Every run asks this of every link, so the folder's long path is walked only once.
    const File folder(open(location.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return is_file(location.parent_path() / distribution.info_folder() / "RECORD") &&
           std::ranges::all_of(python_loader_files(), [&](const EmbeddedFile& file) {
               struct stat status{};
               return fstatat(folder.descriptor(), place_of(file).c_str(), &status, 0) == 0;
           });
}

bool is_khub_metadata(const fs::path& info) {
    return is_folder(info) && read_file_if_exists(info / "INSTALLER") == installer_line;
}

std::optional<fs::path> find_occupant(const PythonEnvironment& environment,
                                      const std::string& module, bool is_ours) {
    const fs::path& site = environment.install_folder();
    const fs::path place = site / module;
    if (auto found = environment.find_module(module); found && *found != place) {
        // A link in the base environment may be hidden by one in a virtual environment.
        const auto& folders = environment.site_folders();
        const bool comes_later =
            std::ranges::find(folders, found->parent_path()) > std::ranges::find(folders, site);
        if (!comes_later || !is_folder(*found / "_khub")) {
            return found;
        }
    }
    if (is_ours) {
        return std::nullopt;
    }
    // The environment's view may be older than what lies here now.
    return is_file(place) ? place : find_module_in(site, module);
}

void sweep_site(const fs::path& site) {
    for (const std::string& name : list_folder(site)) {
        // The name comes first, since making a path for each package would slow an idle run.
        if (name.starts_with(temporary_prefix) && is_abandoned_temporary(site / name)) {
            std::error_code read_only;
            fs::remove_all(site / name, read_only);
        }
    }
}

std::optional<FileLock> lock_site(const fs::path& site) {
    make_folders(site);
    sweep_site(site);
    // The folder itself is locked, which leaves no file behind in it.
    return FileLock::acquire(site, lock_patience);
}

void remove_package(const fs::path& location) {
    const TempDir bin(location.parent_path());
    if (std::rename(location.c_str(), (bin.path() / "package").c_str()) != 0) {
        remove_tree(location);
    }
}

void remove_metadata(const fs::path& site, std::string_view name, std::string_view keep) {
    const std::string prefix = fmt::format("{}-", name);
    for (const std::string& entry : list_folder(site)) {
        if (entry != keep && entry.starts_with(prefix) && entry.ends_with(".dist-info") &&
            is_khub_metadata(site / entry)) {
            remove_package(site / entry);
        }
    }
}

}  // namespace khub
