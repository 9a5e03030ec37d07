#include "environment/link_lookup.hpp"

#include <algorithm>
#include "environment/link_record.hpp"

namespace khub {

bool is_also_called(const Link& link, std::string_view name) {
    return std::ranges::any_of(
        link.names, [&](const std::string& own) { return to_lower(own) == to_lower(name); });
}

std::optional<Link> link_answering(const PythonEnvironment& python, const RepoId& repo) {
    if (auto link = find_link(python, repo)) {
        return link;
    }
    for (const Link& link : list_links(python)) {
        if (is_also_called(link, repo.to_string())) {
            return link;
        }
    }
    return std::nullopt;
}

std::optional<Link> link_named(const PythonEnvironment& python, const std::string& name,
                               const RepoId& repo) {
    const auto link = link_answering(python, repo);
    return link || contains(name, "/") ? link : read_link(python, python_name(name));
}

fs::path folder_of(const Link& link) {
    return link.mode == LinkMode::copy ? link.location / copy_folder(link, 0) : link.build.folder;
}

bool is_same_build(const LinkedBuild& left, const LinkedBuild& right) {
    return left.repo == right.repo && left.commit == right.commit && left.variant == right.variant;
}

bool satisfies(const LinkedBuild& build, const Requirement& requirement) {
    if (requirement.revision) {
        return *requirement.revision == build.revision || *requirement.revision == build.commit;
    }
    return build.version ? requirement.versions.allows(*build.version)
                         : requirement.versions.is_any();
}

}  // namespace khub
