#include "environment/link_copies.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/file_lock.hpp"
#include "environment/link_record.hpp"
#include "environment/site_package.hpp"

namespace khub {
namespace {

std::optional<fs::path> sound_copy_in(const Link& link, const LinkedBuild& build) {
    const auto builds = builds_of(link);
    for (std::size_t index = 0; link.mode == LinkMode::copy && index < builds.size(); ++index) {
        const LinkedBuild& copied = *builds[index];
        if (copied.repo == build.repo && copied.commit == build.commit &&
            copied.version == build.version && copied.variant == build.variant &&
            link.record_is_sound && copy_damage(link, index).empty()) {
            return link.location / copy_folder(link, index);
        }
    }
    return std::nullopt;
}

/// Whether a running program uses the copy in `folder`, a subfolder of a link's `builds/`.
bool is_copy_held(const fs::path& folder) {
    return std::ranges::any_of(list_folder(folder),
                               [&](const std::string& name) { return is_held(folder / name); });
}

}  // namespace

fs::path old_copies_marker(const fs::path& location) {
    return location.parent_path() / (std::string(old_copies_prefix) + location.filename().native());
}

std::string copy_damage(const Link& link, std::size_t index, bool hash_all) {
    const fs::path copy = link.location / copy_folder(link, index);
    // A copy made by an older khub has no file list. Accept the copy if it cannot be made again.
    if (link.loader != loader_identity() && !path_exists(copy.parent_path() / file_list_name) &&
        is_folder(copy) &&
        (!is_folder(builds_of(link)[index]->folder) || access(copy.c_str(), W_OK) != 0)) {
        return {};
    }
    return listed_files_damage(copy.parent_path(), hash_all);
}

fs::path folder_to_copy(const PythonEnvironment& environment, const LinkedBuild& build) {
    const auto own = find_link(environment, build.repo);
    if (const auto copy = own ? sound_copy_in(*own, build) : std::nullopt) {
        return *copy;
    }
    for (const Link& link :
         is_folder(build.folder) ? std::vector<Link>() : list_links(environment)) {
        if (const auto copy = sound_copy_in(link, build)) {
            return *copy;
        }
    }
    return build.folder;
}

bool has_held_copy(const fs::path& location) {
    return std::ranges::any_of(list_folder(location / "builds"), [&](const std::string& name) {
        return is_copy_held(location / "builds" / name);
    });
}

void retire_copies(const fs::path& location) {
    const auto link = read_link_record(location);
    if (!link && is_file(location / link_record_file)) {
        return;
    }
    Strings current;
    for (const fs::path copy : link ? link->copies : Strings()) {
        current.push_back(copy.parent_path().filename());
    }
    for (const std::string& name : list_folder(location / "builds")) {
        if (!contains(current, name) && !is_copy_held(location / "builds" / name)) {
            remove_tree(location / "builds" / name);
        }
    }
    if (list_folder(location / "builds").size() > current.size()) {
        return;
    }
    if (!link &&
        read_file_if_exists(location / "__init__.py").value_or(std::string(removed_stub)) ==
            removed_stub) {
        remove_package(location);
    } else if (current.empty()) {
        remove_tree(location / "builds");
    }
    remove_tree(old_copies_marker(location));
}

}  // namespace khub
