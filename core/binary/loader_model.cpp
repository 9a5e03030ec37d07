#include "binary/loader_model.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

namespace khub {
namespace {

constexpr std::string_view old_magic = "ld.so-1.7.0";
constexpr std::string_view magic = "glibc-ld.so.cache1.1";
constexpr std::uint64_t header_size = 48;

struct Entry {
    std::uint32_t flags, soname, path, os_version;
    std::uint64_t capabilities;
};

}  // namespace

Strings find_in_library_cache(std::string_view cache, std::string_view soname) {
    ByteView file(cache, "ld.so.cache");
    if (cache.starts_with(old_magic)) {
        // Before glibc 2.32, a table in an older format comes first.
        const std::uint64_t old_count = file.at<std::uint32_t>(3, "the old header");
        file = file.from((16 + old_count * 12 + 7) / 8 * 8, "the header");
    }
    if (!file.bytes().starts_with(magic)) {
        throw file.malformed("its format is unknown");
    }
    const auto count = file.read<std::uint32_t>(magic.size(), "the header");
    const ByteView entries = file.table(header_size, count, sizeof(Entry), "the table");

    Strings paths;
    Strings tuned;
    for (std::uint32_t index = 0; index < count; ++index) {
        const auto entry = entries.at<Entry>(index, "an entry");
        if (file.c_string(entry.soname, "a library's name") == soname) {
            (entry.capabilities == 0 ? paths : tuned)
                .emplace_back(file.c_string(entry.path, "a library's path"));
        }
    }
    paths.insert(paths.end(), tuned.begin(), tuned.end());
    return paths;
}

namespace {

Strings split_list(std::string text, std::string_view separators) {
    std::replace_if(
        text.begin(), text.end(),
        [&](char letter) { return separators.find(letter) != std::string_view::npos; }, ':');
    Strings items = split(text, ':');
    std::erase(items, "");
    return items;
}

std::string read_or_empty(const Root& root, const fs::path& path) {
    try {
        return root.read(path).value_or("");
    } catch (const Error& error) {
        if (error.is_system_fault()) {
            throw;
        }
        return {};
    }
}

}  // namespace

LoaderSettings LoaderSettings::from_environment(std::string machine, const Root& root) {
    return {std::move(machine), root.variable("LD_LIBRARY_PATH").value_or(""),
            root.variable("LD_PRELOAD").value_or(""), root.place_of("/etc"), root};
}

LoaderModel::LoaderModel(LoaderSettings settings) : shared_(std::make_shared<Shared>()) {
    shared_->settings = std::move(settings);
}

void LoaderModel::consult(const fs::path& path) {
    const std::scoped_lock lock(shared_->mutex);
    shared_->consulted.insert(path);
}

void LoaderModel::start(const fs::path& program) {
    program_ = add(program, nullptr, false);
    const fs::path system_list = shared_->settings.system_settings / "ld.so.preload";
    consult(system_list);
    LoadedObjects roots{program_};
    for (const std::string& name : split_list(
             shared_->settings.preload + " " + read_or_empty(root(), system_list), " \t\n")) {
        if (Object library = resolve(name, program_, {})) {
            roots.push_back(std::move(library));
        }
    }
    complete(std::move(roots), 0, Visibility::global, {});
}

LoadGroup LoaderModel::open(const fs::path& library, Visibility visibility,
                            const Fallback& fallback) {
    const std::size_t known = objects_.size();
    return complete({add(library, nullptr, false)}, known, visibility, fallback);
}

LoadGroup LoaderModel::complete(LoadedObjects roots, std::size_t known, Visibility visibility,
                                const Fallback& fallback) {
    LoadGroup group{std::move(roots), {}};
    std::set<Object> seen(group.members.begin(), group.members.end());
    for (std::size_t index = 0; index < group.members.size(); ++index) {
        const Object member = group.members[index];
        for (const std::string& name : member->file.needed()) {
            const Object library = resolve(name, member, fallback);
            if (library && seen.insert(library).second) {
                group.members.push_back(library);
            }
        }
    }
    group.fresh.assign(objects_.begin() + static_cast<std::ptrdiff_t>(known), objects_.end());
    if (visibility == Visibility::global) {
        global_.insert(global_.end(), group.members.begin(), group.members.end());
    }
    return group;
}

LoaderModel::Object LoaderModel::add(const fs::path& path, const Object& needed_by,
                                     bool from_fallback) {
    consult(path);
    const fs::path file = root().follow(path);
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0) {
        throw os_error("read", path.string(), errno);
    }
    const std::pair<std::uint64_t, std::uint64_t> identity{status.st_dev, status.st_ino};
    if (const auto found = by_file_.find(identity); found != by_file_.end()) {
        return found->second;
    }
    const auto object = std::make_shared<const LoadedObject>(
        LoadedObject{path, ElfFile::open(file), needed_by, from_fallback});
    if (object->file.machine() != shared_->settings.machine) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is for {}, not {}", path.string(), object->file.machine(),
                                shared_->settings.machine));
    }
    objects_.push_back(object);
    by_file_.emplace(identity, object);
    if (!object->file.soname().empty()) {
        by_name_.emplace(object->file.soname(), object);
    }
    return object;
}

LoaderModel::Object LoaderModel::try_add(const fs::path& path, const Object& needed_by,
                                         bool from_fallback) {
    if (!root().has_file(path)) {
        return nullptr;
    }
    try {
        return add(path, needed_by, from_fallback);
    } catch (const Error& error) {
        pass_over(error);
        rejections_.emplace(path.filename().string(), error.message());
        return nullptr;
    }
}

void LoaderModel::pass_over(const Error& error) {
    if (error.is_system_fault()) {
        throw error;
    }
    const std::scoped_lock lock(shared_->mutex);
    shared_->was_denied_access |= error.os_code() == EACCES;
}

LoaderModel::Object LoaderModel::resolve(const std::string& name, const Object& needed_by,
                                         const Fallback& fallback) {
    if (const auto found = by_name_.find(name); found != by_name_.end()) {
        return found->second;
    }
    Object library = search(name, needed_by);
    if (!library && fallback && !contains(name, "/")) {
        for (const fs::path& candidate : fallback(name)) {
            consult(candidate);
            if ((library = try_add(candidate, needed_by, true))) {
                break;
            }
        }
    }
    if (library) {
        by_name_.emplace(name, library);
    }
    return library;
}

// The order is that of ld.so(8).
LoaderModel::Object LoaderModel::search(const std::string& name, const Object& needed_by) {
    if (contains(name, "/")) {
        const fs::path path = expand(name, needed_by);
        consult(path);
        return try_add(path, needed_by);
    }
    Object found;
    const auto look_in = [&](const Strings& folders, const Object& owner) {
        found = found ? found : search_folders(folders, owner, name, needed_by);
    };
    if (needed_by->file.runpath().empty()) {
        for (Object owner = needed_by; owner; owner = owner->needed_by) {
            look_in(owner->file.rpath(), owner);
        }
        if (program_) {
            look_in(program_->file.rpath(), program_);
        }
    }
    look_in(split_list(shared_->settings.library_path, ";"), program_ ? program_ : needed_by);
    look_in(needed_by->file.runpath(), needed_by);
    for (const std::string& path : found ? Strings{} : cached_paths(name)) {
        if ((found = try_add(root().place_of(path), needed_by))) {
            break;
        }
    }
    // The default folders differ between distributions. This list covers Debian and Red Hat, and
    // searching the C library's own folder covers the others.
    look_in({"/$LIB", "/usr/$LIB", "/lib64", "/usr/lib64", "/lib", "/usr/lib"}, needed_by);
    if (const auto libc = by_name_.find("libc.so.6"); libc != by_name_.end()) {
        look_in({"$ORIGIN"}, libc->second);
    }
    return found;
}

LoaderModel::Object LoaderModel::search_folders(const Strings& folders, const Object& owner,
                                                const std::string& name, const Object& needed_by) {
    for (const std::string& written : folders) {
        if (written.empty()) {
            continue;
        }
        const fs::path folder = expand(written, owner);
        consult(folder);
        if (Object library = try_add(folder / name, needed_by)) {
            return library;
        }
    }
    return nullptr;
}

fs::path LoaderModel::expand(const std::string& path, const Object& owner) const {
    // Torch's libraries share a dozen search folders, and each is tried for every needed library.
    std::pair key(path, owner->path.parent_path().native());
    const std::scoped_lock lock(shared_->mutex);
    auto found = shared_->expansions.find(key);
    if (found == shared_->expansions.end()) {
        found = shared_->expansions.emplace(key, expand_anew(path, root().spell(key.second))).first;
    }
    return found->second;
}

fs::path LoaderModel::expand_anew(std::string text, const std::string& origin) const {
    const std::string& machine = shared_->settings.machine;
    for (const auto& [name, value] : {std::pair<std::string, std::string>{"PLATFORM", machine},
                                      {"LIB", fmt::format("lib/{}-linux-gnu", machine)},
                                      {"ORIGIN", origin}}) {
        text = replace_all(replace_all(text, "${" + name + "}", value), "$" + name, value);
    }
    // `..` after a symlink cannot be removed textually, so ask the file system to resolve the path.
    std::error_code failed;
    const fs::path absolute = fs::absolute(root().place_of(text), failed);
    const fs::path real = contains(text, "..") ? root().resolve(absolute) : absolute;
    const fs::path normal = real.empty() ? root().place_of(text) : real.lexically_normal();
    return normal.has_filename() ? normal : normal.parent_path();
}

Strings LoaderModel::cached_paths(const std::string& name) {
    if (const std::scoped_lock lock(shared_->mutex); !shared_->cache) {
        const fs::path path = shared_->settings.system_settings / "ld.so.cache";
        shared_->consulted.insert(path);
        shared_->cache = read_or_empty(root(), path);
    }
    try {
        return find_in_library_cache(*shared_->cache, name);
    } catch (const Error&) {
        // The dynamic linker also ignores a cache that it cannot read.
        return {};
    }
}

const LoadedObject* LoaderModel::find_loaded(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second.get();
}

std::optional<std::string> LoaderModel::rejection(const std::string& name) const {
    const auto found = rejections_.find(name);
    return found == rejections_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace khub
