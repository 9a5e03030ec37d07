#include "environment/site_package.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <span>

#include "base/encoding.hpp"
#include "environment/import_path.hpp"
#include "environment/package_folder.hpp"
#include "format/metadata.hpp"

namespace khub {

std::span<const EmbeddedFile> python_loader_files();

namespace {

constexpr std::string_view installer_line = "khub\n";
constexpr std::chrono::seconds lock_patience{30};
constexpr int max_swap_attempts = 100;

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
        // NFS has no atomic exchange, and overlayfs cannot rename a folder from a lower layer at
        // all.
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

constexpr std::string_view finder_module_mark = "# Made by khub. Pickles name";

/// The path of the distribution's finder module, which is the first entry of its `RECORD`. Empty if
/// there is none.
fs::path recorded_finder_module(const fs::path& info) {
    const std::string record = content_of(info / "RECORD");
    const std::string file = record.substr(0, record.find(','));
    const bool is_one = file.starts_with('_') && file.ends_with(".py") && !contains(file, "/");
    return is_one ? info.parent_path() / file : fs::path();
}

void remove_finder_module(const fs::path& info) {
    const fs::path file = recorded_finder_module(info);
    if (content_of(file).starts_with(finder_module_mark)) {
        remove_tree(file);
    }
}

fs::path stubs_beside(const fs::path& location) {
    return location.parent_path() / stubs_folder_name(location.filename());
}

/// Falls back to copying, because overlayfs cannot rename a folder from a lower layer.
void move_entry(const fs::path& source, const fs::path& folder) {
    const fs::path place = folder / source.filename();
    if (!path_exists(source) || std::rename(source.c_str(), place.c_str()) == 0) {
        return;
    }
    const TempDir staging(folder);
    std::error_code error;
    fs::copy(source, staging.path() / "copy", fs::copy_options::recursive, error);
    if (error) {
        throw os_error("copy", source.native(), error.value());
    }
    swap_in(staging.path() / "copy", place);
    remove_package(source);
}

}  // namespace

std::string csv_field(const std::string& text) {
    const bool plain = text.find_first_of(",\"\r\n") == std::string::npos;
    return plain ? text : '"' + replace_all(text, "\"", "\"\"") + '"';
}

std::string finder_module_text(const std::string& package) {
    return fmt::format(
        "{} a kernel by this module, and importing the kernel replaces it.\n"
        "import sys\n\ndel sys.modules[__name__]\n__import__('{}')\n"
        "if __name__ not in sys.modules:\n"
        "    raise ModuleNotFoundError(f'No module named {{__name__!r}}', name=__name__)\n",
        finder_module_mark, package);
}

StagedPackage::StagedPackage(const fs::path& site, SiteDistribution distribution,
                             std::string_view stub)
    : site_(site), distribution_(std::move(distribution)), staging_(site) {
    for (const EmbeddedFile& file : python_loader_files()) {
        const fs::path place = place_of(file);
        if (place != "__init__.py" || fs::path(file.name).stem() == stub) {
            write(place, file.content);
        }
    }
    fixed_files_ = files_;
}

void StagedPackage::write(const fs::path& relative, std::string_view bytes) {
    write_file(staging_.path() / "package" / relative, bytes);
    files_.push_back(relative.string());
}

void StagedPackage::show_sources(fs::path sources, const std::string& init_source) {
    sources_ = std::move(sources);
    for (const auto& [name, text] : typed_package_files(init_source)) {
        write(name, text);
        fixed_files_.push_back(name);
    }
}

void StagedPackage::copy_tree(const fs::path& source, const fs::path& relative) {
    Strings copied;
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
        files_.push_back((relative / file).string());
        copied.push_back(relative.filename() / file);
    }
    write(relative.parent_path() / file_list_name,
          list_with_hashes(staging_.path() / "package" / relative.parent_path(), copied));
}

void StagedPackage::keep_tree(const fs::path& relative) {
    for (const std::string& file :
         list_files(site_ / distribution_.module / relative.parent_path())) {
        kept_files_.push_back(relative.parent_path() / file);
    }
}

Strings StagedPackage::write_metadata(const fs::path& info) const {
    const std::string metadata = fmt::format(
        "Metadata-Version: 2.1\nName: {}\nVersion: {}\nSummary: {}\n",
        replace_all(distribution_.name, "_", "-"), distribution_.version, distribution_.summary);
    write_file(info / "METADATA", metadata);
    write_file(info / "INSTALLER", installer_line);
    write_file(info / "top_level.txt", distribution_.module + "\n");

    std::string record = finder_module_.empty() ? "" : finder_module_ + ".py,,\n";
    record += sources_.empty() ? "" : stubs_folder_name(distribution_.module) + ",,\n";
    for (const Strings& files : {files_, kept_files_, Strings{std::string(file_list_name)}}) {
        for (const std::string& file : files) {
            record += csv_field(distribution_.module + "/" + file) + ",,\n";
        }
    }
    Strings written;
    for (const char* file : {"METADATA", "INSTALLER", "top_level.txt", "RECORD"}) {
        record += csv_field((info.filename() / file).string()) + ",,\n";
        written.push_back(".." / info.filename() / file);
    }
    write_file(info / "RECORD", record);
    return written;
}

void StagedPackage::commit(bool in_place) {
    const std::string info = distribution_.info_folder();
    const fs::path package = staging_.path() / "package";
    const fs::path location = site_ / distribution_.module;
    const fs::path finder = site_ / (finder_module_ + ".py");
    const std::string finder_text = finder_module_text(distribution_.module);
    // Two forks of one build have the same finder module. The fork that was linked first keeps it.
    if (const std::string old = content_of(finder);
        !old.empty() && old != finder_text && recorded_finder_module(site_ / info) != finder) {
        finder_module_.clear();
    }
    // Some file systems have no symlinks. The stubs symlink is only for type checkers, so skip it.
    const fs::path stubs = stubs_beside(location);
    if (!sources_.empty() &&
        symlink(sources_.c_str(), (staging_.path() / stubs.filename()).c_str()) != 0) {
        sources_.clear();
    }
    Strings listed = write_metadata(staging_.path() / info);
    if (!sources_.empty()) {
        listed.push_back(".." / stubs.filename());
    }
    if (!finder_module_.empty()) {
        write_file(staging_.path() / finder.filename(), finder_text);
        listed.push_back(".." / finder.filename());
    }
    listed.insert(listed.end(), fixed_files_.begin(), fixed_files_.end());
    write(file_list_name, list_with_hashes(package, listed));

    std::vector<fs::path> written;
    for (const std::string& file : list_files(staging_.path())) {
        written.push_back(staging_.path() / file);
    }
    sync_together(written);

    remove_finder_module(site_ / info);
    swap_in(staging_.path() / info, site_ / info);
    // From here until the new package is in place, the old package counts as damaged. So if khub is
    // killed now, the next run repairs the link.
    remove_metadata(site_, list_folder(site_), distribution_.name, info);
    if (!finder_module_.empty()) {
        rename_path(staging_.path() / finder.filename(), finder);
    }
    remove_tree(stubs);
    if (!sources_.empty()) {
        rename_path(staging_.path() / stubs.filename(), stubs);
    }
    if (!in_place) {
        swap_in(package, location);
        sync_folder(site_);
        return;
    }
    for (const std::string& file : files_) {
        make_folders((location / file).parent_path());
        if (is_folder(location / file)) {
            remove_tree(location / file);
        }
        rename_path(package / file, location / file);
    }
    sync_folder(location);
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

std::string package_damage(const fs::path& location, const SiteDistribution& distribution,
                           bool hash_all) {
    const fs::path info = location.parent_path() / distribution.info_folder();
    return is_folder(info) ? listed_files_damage(location, hash_all)
                           : fmt::format("`{}` is missing", info.native());
}

bool is_khub_metadata(const fs::path& info) {
    // Check both files, since either may be damaged.
    return content_of(info / "INSTALLER") == installer_line ||
           contains(content_of(info / "RECORD"), "/_khub/record.py,");
}

bool is_overwritten(const fs::path& location) {
    if (contains(content_of(location / "__init__.py"), "Made by khub.")) {
        return false;
    }
    const fs::path site = location.parent_path();
    const std::string line = fmt::format("\n{}/__init__.py,", location.filename().native());
    return std::ranges::any_of(list_folder(site), [&](const std::string& entry) {
        return entry.ends_with(".dist-info") &&
               contains("\n" + content_of(site / entry / "RECORD"), line) &&
               !is_khub_metadata(site / entry);
    });
}

std::optional<fs::path> find_occupant(const PythonEnvironment& environment,
                                      const std::string& module,
                                      const std::function<bool(const fs::path&)>& is_ours) {
    const fs::path& site = environment.install_folder();
    const std::array places = {site / module, environment.link_folder() / module};
    if (auto found = environment.find_module(module);
        found && std::ranges::find(places, *found) == places.end()) {
        // A link in a virtual environment is allowed to hide a link in the base environment.
        const auto& folders = environment.site_folders();
        const bool comes_later =
            std::ranges::find(folders, found->parent_path()) > std::ranges::find(folders, site);
        if (!comes_later || !is_folder(*found / "_khub")) {
            return found;
        }
    }
    // `environment` caches its folder listings, so look at the disk again.
    for (const fs::path& place : places) {
        if (is_ours(place) && !(is_folder(place) && is_overwritten(place))) {
            continue;
        }
        if (auto found = is_file(place) ? place : find_module_in(place.parent_path(), module)) {
            return found;
        }
    }
    return std::nullopt;
}

std::optional<fs::path> find_hiding_module(const fs::path& install_folder,
                                           const std::string& module) {
    for (const std::string& file : {module + "/__init__.py", module + ".py"}) {
        if (is_file(install_folder / file)) {
            return install_folder / file;
        }
    }
    return std::nullopt;
}

Strings distributions_in(const fs::path& package) {
    const fs::path site = package.parent_path();
    const std::string line = fmt::format("\n{}/", package.filename().native());
    Strings names;
    for (const std::string& entry : list_folder(site)) {
        if (entry.ends_with(".dist-info") &&
            contains("\n" + content_of(site / entry / "RECORD"), line)) {
            names.push_back(normalized_distribution_name(entry.substr(0, entry.find('-'))));
        }
    }
    return names;
}

std::optional<FileLock> lock_site(const fs::path& site) {
    make_folders(site);
    // Lock the folder itself, so that no lock file is left in it.
    return FileLock::acquire(site, lock_patience);
}

void remove_package(const fs::path& location) {
    const TempDir bin(location.parent_path());
    if (fs::is_symlink(stubs_beside(location))) {
        remove_tree(stubs_beside(location));
    }
    if (std::rename(location.c_str(), (bin.path() / "package").c_str()) != 0) {
        remove_tree(location);
    }
}

void move_package(const fs::path& location, std::string_view name, const fs::path& destination) {
    const fs::path site = location.parent_path();
    if (path_exists(location)) {
        remove_metadata(destination, list_folder(destination), name);
        move_entry(location, destination);
    }
    for (const std::string& entry : list_folder(site)) {
        if (entry.starts_with(fmt::format("{}-", name)) && is_khub_metadata(site / entry)) {
            move_entry(recorded_finder_module(site / entry), destination);
            move_entry(site / entry, destination);
        }
    }
}

void remove_metadata(const fs::path& site, const Strings& entries, std::string_view name,
                     std::string_view keep) {
    const std::string prefix = fmt::format("{}-", name);
    for (auto entry = std::ranges::lower_bound(entries, prefix);
         entry != entries.end() && entry->starts_with(prefix); ++entry) {
        if (*entry != keep && entry->ends_with(".dist-info") &&
            (contains(*entry, "+khub") || is_khub_metadata(site / *entry))) {
            remove_finder_module(site / *entry);
            remove_package(site / *entry);
        }
    }
}

}  // namespace khub
