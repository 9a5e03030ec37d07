#include "author/publish/commit_parts.hpp"

#include <algorithm>
#include <map>

namespace khub {
namespace {

/// The changes to one build, or to another entry of the repository's root.
struct FolderChanges {
    Strings deletions;
    std::vector<PlacedFile> files;

    [[nodiscard]] std::size_t size() const { return deletions.size() + files.size(); }
};

std::string unit_of(const std::string& path) {
    constexpr std::string_view builds = "build/";
    return path.substr(0, path.find('/', path.starts_with(builds) ? builds.size() : 0));
}

void hold_back_metadata(const std::string& folder, FolderChanges& changes,
                        const std::vector<RepoFile>& present) {
    const std::string path = fmt::format("{}/{}", folder, metadata_file);
    const auto written = std::ranges::stable_partition(
        changes.files, [&](const PlacedFile& placed) { return placed.file.path() != path; });
    const bool is_deleted = std::erase(changes.deletions, path) > 0;
    if (is_deleted ||
        (!written.empty() && std::ranges::find(present, path, &RepoFile::path) != present.end())) {
        changes.deletions.insert(changes.deletions.begin(), path);
    }
}

}  // namespace

CommitParts split_commit(CommitRequest whole, const std::vector<RepoFile>& present,
                         std::size_t limit) {
    if (whole.files.size() + whole.deletions.size() <= limit) {
        return {{std::move(whole)}};
    }
    std::map<std::string, FolderChanges> units;
    for (std::string& path : std::exchange(whole.deletions, {})) {
        FolderChanges& changes = units[unit_of(path)];
        changes.deletions.push_back(std::move(path));
    }
    for (PlacedFile& placed : std::exchange(whole.files, {})) {
        FolderChanges& changes = units[unit_of(placed.file.path())];
        changes.files.push_back(std::move(placed));
    }

    CommitParts parts{{whole}};
    const auto with_room_for = [&](std::size_t count) -> CommitRequest& {
        const CommitRequest& last = parts.commits.back();
        const std::size_t used = last.files.size() + last.deletions.size();
        return used + count <= limit ? parts.commits.back() : parts.commits.emplace_back(whole);
    };
    for (auto& [folder, changes] : units) {
        if (changes.size() <= limit) {
            with_room_for(changes.size());
        } else if (folder.starts_with("build/")) {
            parts.splits_a_build = true;
            hold_back_metadata(folder, changes, present);
        }
        for (std::string& path : changes.deletions) {
            with_room_for(1).deletions.push_back(std::move(path));
        }
        for (PlacedFile& placed : changes.files) {
            with_room_for(1).files.push_back(std::move(placed));
        }
    }
    for (std::size_t index = 0; index < parts.commits.size(); ++index) {
        parts.commits[index].summary += fmt::format(" ({} of {})", index + 1, parts.commits.size());
    }
    return parts;
}

}  // namespace khub
