#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"
#include "binary/elf_file.hpp"
#include "binary/root.hpp"

namespace khub {

/// The files that glibc's `ld.so.cache` lists for a soname, for all machines, with the copies that
/// are tuned for one kind of CPU last. Throws `Errc::invalid_input` for a malformed cache.
Strings find_in_library_cache(std::string_view cache, std::string_view soname);

/// The variables and system files that affect how glibc's dynamic linker finds libraries.
struct LoaderSettings {
    /// As variant names spell it. Files for another machine are skipped.
    std::string machine;
    std::string library_path;
    std::string preload;
    /// The folder that holds `ld.so.cache` and `ld.so.preload`.
    fs::path system_settings = "/etc";
    Root root;

    /// With the root's `LD_LIBRARY_PATH` and `LD_PRELOAD`.
    static LoaderSettings from_environment(std::string machine, const Root& root = {});
};

/// A program or library in a `LoaderModel`.
struct LoadedObject {
    /// The path by which the file was found. Symlinks are not resolved, because the dynamic linker
    /// does not resolve them for `$ORIGIN`.
    fs::path path;
    ElfFile file;
    /// The object that first needed this one.
    std::shared_ptr<const LoadedObject> needed_by;
    /// Whether only the `Fallback` found the file, in a place that the dynamic linker ignores.
    bool from_fallback = false;
};

using LoadedObjects = std::vector<std::shared_ptr<const LoadedObject>>;

/// The objects that one `dlopen` call would load or reuse.
struct LoadGroup {
    /// The library, then all that it needs, breadth first.
    LoadedObjects members;
    /// The members that were not loaded before, whose symbols this `dlopen` resolves.
    LoadedObjects fresh;
};

/// Follows what glibc's dynamic loader would do in a process, by reading files. Nothing is loaded.
///
/// Copying a model is like forking the process. All copies share one `consulted` set, and may add
/// to it from different threads.
class LoaderModel {
public:
    enum class Visibility { local, global };
    /// Returns more files to try for a soname that the dynamic linker would not find.
    using Fallback = std::function<std::vector<fs::path>(const std::string& soname)>;

    explicit LoaderModel(LoaderSettings settings);

    /// Loads the program, the preloaded libraries, and what they need.
    void start(const fs::path& program);
    /// Simulates `dlopen`, leaving out needed libraries that are missing. Throws
    /// `Errc::invalid_input` or `Errc::io` only if `library` itself cannot be read.
    LoadGroup open(const fs::path& library, Visibility visibility, const Fallback& fallback = {});

    /// The object that was loaded for a `DT_NEEDED` name, or null if none was found.
    [[nodiscard]] const LoadedObject* find_loaded(std::string_view name) const;
    /// Why a file of this name was skipped, if one was.
    [[nodiscard]] std::optional<std::string> rejection(const std::string& name) const;
    [[nodiscard]] const LoadedObjects& objects() const { return objects_; }
    /// The objects whose symbols are visible to every library.
    [[nodiscard]] const LoadedObjects& global_objects() const { return global_; }

    /// The files that were read and the folders that were searched, present or not.
    [[nodiscard]] const std::set<fs::path>& consulted() const { return shared_->consulted; }
    void consult(const fs::path& path);
    [[nodiscard]] const Root& root() const { return shared_->settings.root; }
    /// Takes note of an error in reading a file that the caller then skips. Rethrows a system
    /// fault, such as running out of memory, so that it cannot turn into a wrong verdict.
    void pass_over(const Error& error);
    /// Whether a file could not be read for lack of permission. `chmod` does not change a file's
    /// modification time, so a stamp would not show that the problem was fixed.
    [[nodiscard]] bool was_denied_access() const { return shared_->was_denied_access; }

private:
    using Object = std::shared_ptr<const LoadedObject>;
    struct Shared {
        LoaderSettings settings;
        std::mutex mutex;
        std::set<fs::path> consulted;
        std::optional<std::string> cache;
        /// The results of `expand`, by the path as written and its `$ORIGIN`.
        std::map<std::pair<std::string, std::string>, fs::path> expansions;
        bool was_denied_access = false;
    };

    Object add(const fs::path& path, const Object& needed_by, bool from_fallback);
    Object try_add(const fs::path& path, const Object& needed_by, bool from_fallback = false);
    Object search(const std::string& name, const Object& needed_by);
    Object search_folders(const Strings& folders, const Object& owner, const std::string& name,
                          const Object& needed_by);
    Object resolve(const std::string& name, const Object& needed_by, const Fallback& fallback);
    LoadGroup complete(LoadedObjects roots, std::size_t known, Visibility visibility,
                       const Fallback& fallback);
    [[nodiscard]] fs::path expand(const std::string& path, const Object& owner) const;
    [[nodiscard]] fs::path expand_anew(std::string text, const std::string& origin) const;
    Strings cached_paths(const std::string& name);

    std::shared_ptr<Shared> shared_;
    Object program_;
    LoadedObjects objects_;
    LoadedObjects global_;
    std::map<std::string, Object, std::less<>> by_name_;
    /// By device and inode.
    std::map<std::pair<std::uint64_t, std::uint64_t>, Object> by_file_;
    std::map<std::string, std::string> rejections_;
};

}  // namespace khub
